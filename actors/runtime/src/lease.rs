//! Leases, for files and for scanners: a holder that stops renewing passes a soft limit, and then a hard one.
//!
//! | State | A renewal | The next limit |
//! |---|---|---|
//! | No lease | Held | |
//! | Held | Held | Lapsed, with [`LeaseEvent::Lapsed`]; without a soft limit, as below |
//! | Lapsed | Held, with [`LeaseEvent::Revived`] | No lease, with [`LeaseEvent::Expired`] |
//!
//! A [`Release`] ends a lease in any state. For example, a writer dies with a file open. After the soft limit another
//! client may take the file over. If none does, the NameNode is told of the expiry, and closes the file itself.
//!
//! Events and renewals travel through mailboxes, so an owner can be told of an expiry just after it has sent a renewal.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use actix::{Actor, Addr, Context, Handler, Message, Recipient};

use crate::{Alarm, Env};

/// Names a lease.
pub trait Holder: Ord + Clone + Send + Unpin + 'static {}

impl<T: Ord + Clone + Send + Unpin + 'static> Holder for T {}

/// Both count from the last renewal.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub soft: Option<Duration>,
    pub hard: Duration,
}

/// Starts the holder's lease afresh, granting it if there is none.
pub struct Renew<H>(pub H);

/// Like [`Renew`], with a hard limit of its own until the next renewal.
pub struct RenewFor<H>(pub H, pub Duration);

/// Ends a lease without an event.
pub struct Release<H>(pub H);

/// What the owner of the leased things is told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LeaseEvent<H> {
    /// Past the soft limit: others may take what it holds.
    Lapsed(H),
    /// Renewed after it had lapsed.
    Revived(H),
    /// Past the hard limit: the lease is gone.
    Expired(H),
}

impl<H> Message for Renew<H> {
    type Result = ();
}

impl<H> Message for RenewFor<H> {
    type Result = ();
}

impl<H> Message for Release<H> {
    type Result = ();
}

impl<H> Message for LeaseEvent<H> {
    type Result = ();
}

struct Leases<H> {
    limits: Limits,
    by_holder: BTreeMap<H, Lease>,
    by_deadline: BTreeSet<(Instant, H)>,
}

#[derive(Clone, Copy)]
struct Lease {
    renewed: Instant,
    hard_limit: Duration,
    lapsed: bool,
}

impl<H: Holder> Leases<H> {
    fn deadline(&self, lease: Lease) -> Instant {
        lease.renewed + self.soft_limit_ahead(lease).unwrap_or(lease.hard_limit)
    }

    fn soft_limit_ahead(&self, lease: Lease) -> Option<Duration> {
        self.limits.soft.filter(|soft| !lease.lapsed && *soft < lease.hard_limit)
    }

    fn insert(&mut self, holder: H, lease: Lease) {
        self.by_deadline.insert((self.deadline(lease), holder.clone()));
        self.by_holder.insert(holder, lease);
        self.check_invariants();
    }

    fn remove(&mut self, holder: &H) -> Option<Lease> {
        let (holder, lease) = self.by_holder.remove_entry(holder)?;
        self.by_deadline.remove(&(self.deadline(lease), holder));
        self.check_invariants();
        Some(lease)
    }

    fn check_invariants(&self) {
        debug_assert_eq!(self.by_holder.len(), self.by_deadline.len(), "each lease has one deadline");
        debug_assert!(
            self.by_deadline.first().is_none_or(|(first, holder)| *first == self.deadline(self.by_holder[holder])),
            "the next deadline is that of its holder's latest renewal"
        );
    }

    fn renew(&mut self, holder: H, hard_limit: Duration, now: Instant) -> Option<LeaseEvent<H>> {
        let revived = self.remove(&holder).filter(|lease| lease.lapsed).map(|_| LeaseEvent::Revived(holder.clone()));
        self.insert(holder, Lease { renewed: now, hard_limit, lapsed: false });
        revived
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.by_deadline.first().map(|(deadline, _)| *deadline)
    }

    fn pop_due(&mut self, now: Instant) -> Option<LeaseEvent<H>> {
        let (_, holder) = self.by_deadline.first().filter(|(deadline, _)| *deadline <= now)?.clone();
        let lease = self.remove(&holder)?;
        if self.soft_limit_ahead(lease).is_none() {
            return Some(LeaseEvent::Expired(holder));
        }
        self.insert(holder.clone(), Lease { lapsed: true, ..lease });
        Some(LeaseEvent::Lapsed(holder))
    }
}

pub struct LeaseManager<H: Holder> {
    env: Env,
    leases: Leases<H>,
    owner: Recipient<LeaseEvent<H>>,
    alarm: Alarm,
}

impl<H: Holder> LeaseManager<H> {
    pub fn start(env: &Env, limits: Limits, owner: Recipient<LeaseEvent<H>>) -> Addr<Self> {
        let leases = Leases { limits, by_holder: BTreeMap::new(), by_deadline: BTreeSet::new() };
        let manager = Self { env: env.clone(), leases, owner, alarm: Alarm::default() };
        env.start_actor(|_| manager)
    }

    fn set_alarm(&mut self, context: &mut Context<Self>) {
        let Some(deadline) = self.leases.next_deadline() else { return };
        self.alarm.set(context, self.env.now(), deadline, |manager, context| {
            manager.alarm.rang();
            while let Some(event) = manager.leases.pop_due(manager.env.now()) {
                manager.owner.do_send(event);
            }
            manager.set_alarm(context);
        });
    }
}

impl<H: Holder> Actor for LeaseManager<H> {
    type Context = Context<Self>;
}

impl<H: Holder> Handler<Renew<H>> for LeaseManager<H> {
    type Result = ();

    fn handle(&mut self, Renew(holder): Renew<H>, context: &mut Context<Self>) {
        self.handle(RenewFor(holder, self.leases.limits.hard), context);
    }
}

impl<H: Holder> Handler<RenewFor<H>> for LeaseManager<H> {
    type Result = ();

    fn handle(&mut self, RenewFor(holder, hard_limit): RenewFor<H>, context: &mut Context<Self>) {
        if let Some(revived) = self.leases.renew(holder, hard_limit, self.env.now()) {
            self.owner.do_send(revived);
        }
        self.set_alarm(context);
    }
}

impl<H: Holder> Handler<Release<H>> for LeaseManager<H> {
    type Result = ();

    fn handle(&mut self, Release(holder): Release<H>, _: &mut Context<Self>) {
        self.leases.remove(&holder);
    }
}

#[cfg(test)]
mod tests {
    use super::LeaseEvent::{Expired, Lapsed, Revived};
    use super::*;
    use crate::Watched;
    use crate::sim::Sim;

    type Log = Vec<(u64, LeaseEvent<char>)>;

    struct Owner(Sim, Watched<Log>);

    impl Actor for Owner {
        type Context = Context<Self>;
    }

    impl Handler<LeaseEvent<char>> for Owner {
        type Result = ();

        fn handle(&mut self, event: LeaseEvent<char>, _: &mut Context<Self>) {
            self.1.update(|log| log.push((self.0.elapsed().as_secs(), event)));
        }
    }

    const FILE: Limits = Limits { soft: Some(Duration::from_secs(60)), hard: Duration::from_secs(1200) };
    const SCANNER: Limits = Limits { soft: None, hard: Duration::from_secs(60) };

    /// Each step is a second and a holder: lower case renews, upper case releases. Gives the events of the first hour.
    fn events(limits: Limits, steps: &[(u64, char)]) -> Log {
        Sim::run(1, async |sim| {
            let (env, log) = (sim.env(), Watched::default());
            let owner = Owner(sim.clone(), log.clone());
            let manager = LeaseManager::start(env, limits, env.start_actor(|_| owner).recipient());
            for &(second, holder) in steps {
                env.sleep(Duration::from_secs(second) - sim.elapsed()).await;
                if holder.is_lowercase() {
                    manager.do_send(Renew(holder));
                } else {
                    manager.do_send(Release(holder.to_ascii_lowercase()));
                }
            }
            env.sleep(Duration::from_secs(3600)).await;
            log.get()
        })
    }

    #[test]
    fn a_silent_holder_passes_the_soft_limit_and_then_the_hard_one() {
        assert_eq!(events(FILE, &[(0, 'a')]), [(60, Lapsed('a')), (1200, Expired('a'))]);
    }

    #[test]
    fn both_limits_count_from_the_last_renewal() {
        assert_eq!(events(FILE, &[(0, 'a'), (30, 'a'), (89, 'a')]), [(149, Lapsed('a')), (1289, Expired('a'))]);
    }

    #[test]
    fn a_renewal_revives_a_lapsed_lease() {
        let expected = [(60, Lapsed('a')), (100, Revived('a')), (160, Lapsed('a')), (1300, Expired('a'))];
        assert_eq!(events(FILE, &[(0, 'a'), (100, 'a')]), expected);
    }

    #[test]
    fn a_new_lease_lapses_on_time_while_an_old_one_awaits_its_hard_limit() {
        assert_eq!(events(FILE, &[(0, 'a'), (70, 'b')])[..2], [(60, Lapsed('a')), (130, Lapsed('b'))]);
    }

    #[test]
    fn a_limit_of_its_own_holds_until_the_next_renewal() {
        Sim::run(1, async |sim| {
            let (env, log) = (sim.env(), Watched::default());
            let owner = Owner(sim.clone(), log.clone());
            let manager = LeaseManager::start(env, SCANNER, env.start_actor(|_| owner).recipient());
            "ab".chars().for_each(|holder| manager.do_send(RenewFor(holder, Duration::from_secs(5))));
            manager.do_send(Renew('b'));
            env.sleep(Duration::from_secs(3600)).await;
            assert_eq!(log.get(), [(5, Expired('a')), (60, Expired('b'))]);
        });
    }

    #[test]
    fn a_released_lease_gives_no_event_and_one_without_a_soft_limit_just_expires() {
        assert_eq!(events(SCANNER, &[(0, 'a'), (10, 'b'), (59, 'A')]), [(70, Expired('b'))]);
    }
}
