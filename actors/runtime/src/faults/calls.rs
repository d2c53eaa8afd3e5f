//! Rules that delay, drop or fail calls and their replies, at the server.

use std::collections::BTreeSet;
use std::time::Duration;

use howdah_protocol::RemoteError;

use super::Faults;
use crate::Env;
use crate::wire::{Frame, FrameAction};

/// Each call is held against every rule.
const MAX_RULES: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub struct CallRule {
    /// As the wire spells it, or a part of a method such as `Scan.next`.
    pub method: String,
    /// The role that serves the call. Any, if absent.
    pub role: Option<String>,
    pub stage: Stage,
    pub effect: Effect,
    /// So many matching calls pass first.
    pub skip: u64,
    /// The rule is spent once it has struck so often.
    pub count: Option<u64>,
    /// Of striking a matching call, from 0 to 1.
    pub chance: f64,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Before the call has done anything.
    Request,
    /// After it has done all.
    Reply,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Delay(Duration),
    /// The client hears nothing, and its connection stays up.
    Drop,
    /// The connection closes.
    Cut,
    /// With an exception of this Java class.
    Fail(String),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RuleError {
    #[error("no role here serves the method {method:?}{}", like.iter().map(|it| format!("; is it {it}?")).collect::<String>())]
    UnknownMethod { method: String, like: Option<&'static str> },
    #[error("a chance is between 0 and 1, not {0}")]
    Chance(f64),
    #[error("there are {MAX_RULES} rules already: clear them first")]
    TooMany,
}

#[derive(Default)]
pub(super) struct Rules {
    served: BTreeSet<&'static str>,
    armed: Vec<Armed>,
}

struct Armed {
    rule: CallRule,
    dice: fastrand::Rng,
    seen: u64,
    struck: u64,
}

impl Rules {
    pub(super) fn clear(&mut self) {
        self.armed.clear();
    }
}

impl Armed {
    fn strikes(&mut self, role: &str, names: &[&[u8]]) -> bool {
        let CallRule { method, role: only, skip, count, chance, .. } = &self.rule;
        if !names.contains(&method.as_bytes()) || only.as_ref().is_some_and(|only| only != role) {
            return false;
        }
        self.seen += 1;
        let strikes = self.seen > *skip && count.is_none_or(|count| self.struck < count) && self.dice.f64() < *chance;
        self.struck += u64::from(strikes);
        strikes
    }
}

impl Faults {
    /// Of several rules that would strike one call, the oldest does, and the others do not see the call.
    pub fn add_rule(&self, rule: CallRule) -> Result<(), RuleError> {
        let mut rules = self.calls.lock();
        if !rules.served.contains(rule.method.as_str()) {
            let like = rules.served.iter().copied().find(|served| served.eq_ignore_ascii_case(&rule.method));
            return Err(RuleError::UnknownMethod { method: rule.method, like });
        }
        if !(0.0..=1.0).contains(&rule.chance) {
            return Err(RuleError::Chance(rule.chance));
        }
        if rules.armed.len() == MAX_RULES {
            rules.armed.retain(|armed| Some(armed.struck) != armed.rule.count);
        }
        if rules.armed.len() == MAX_RULES {
            return Err(RuleError::TooMany);
        }
        rules.armed.push(Armed { dice: fastrand::Rng::with_seed(rule.seed), rule, seen: 0, struck: 0 });
        Ok(())
    }

    /// Each rule, and how often it has struck.
    pub fn rules(&self) -> Vec<(CallRule, u64)> {
        self.calls.lock().armed.iter().map(|armed| (armed.rule.clone(), armed.struck)).collect()
    }

    pub(crate) fn serves(&self, methods: impl IntoIterator<Item = &'static [u8]>) {
        self.calls.lock().served.extend(methods.into_iter().flat_map(str::from_utf8));
    }

    /// Serves a call that goes by `names`, under the rule that strikes it.
    pub(crate) fn intercept(
        &self,
        env: &Env,
        names: &[&[u8]],
        dispatch: impl FnOnce() -> FrameAction + Send + 'static,
        failure: impl FnOnce(RemoteError) -> Frame + Send + 'static,
    ) -> FrameAction {
        let strike = |armed: &mut Armed| armed.strikes(env.name(), names).then(|| armed.rule.clone());
        let struck = self.calls.lock().armed.iter_mut().find_map(strike);
        let Some(CallRule { stage, effect, method, .. }) = struck else { return dispatch() };
        log::info!("injected fault: {effect:?} for the {stage:?} of {method} at {}", env.name());
        let env = env.clone();
        FrameAction::Later(Box::pin(async move {
            let rest = match stage {
                Stage::Request => Err(dispatch),
                Stage::Reply => Ok(dispatch().settled().await),
            };
            match effect {
                Effect::Delay(delay) => {
                    env.sleep(delay).await;
                    rest.unwrap_or_else(|dispatch| dispatch()).settled().await
                }
                Effect::Drop => FrameAction::Silent,
                Effect::Cut => FrameAction::Cut,
                Effect::Fail(class) => {
                    FrameAction::Reply(failure(RemoteError { class: class.into(), message: "injected fault".into() }))
                }
            }
        }))
    }
}
