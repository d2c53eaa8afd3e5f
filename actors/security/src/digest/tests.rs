use Protection::{Authentication, Integrity, Privacy};

use super::*;

const PASSWORD: &[u8] = b"twenty bytes of HMAC";

fn password() -> Password {
    Password::of_token(&Token { identifier: "ada".into(), password: PASSWORD.into(), ..Token::default() })
}

/// The server's end and the client's.
fn shake(challenge: &Challenge, accepted: &[Protection]) -> Result<[Agreement; 2], Denied> {
    let (response, client) = respond(&Challenge::parse(&challenge.to_bytes())?, &password(), "/", accepted, [2; 24])?;
    let (proof, server) = challenge.verify(&Response::parse(&response)?, PASSWORD)?;
    Ok([server, client.finish(&proof)?])
}

#[test]
fn the_proofs_are_those_of_the_rfcs_example() {
    let (realm, uri) = ("elwood.innosoft.com", "imap/elwood.innosoft.com");
    let (nonce, client_nonce) = ("OA6MG9tEQGm2hh", "OA6MHXh6VqTrRk");
    let terms = Terms { realm, nonce, client_nonce, uri, acts_for: None, protection: Authentication, cipher: None };
    let (client, server, _) = terms.settle(&Password { user: "chris".into(), secret: "secret".into() }, End::Client);
    assert_eq!([client, server], ["d388dad90d4bbd760a152321f2143af7", "rspauth=ea40f60335c427b5527b84dbabcdfffd"]);
}

#[test]
fn each_layer_carries_messages_and_refuses_one_that_is_altered_or_repeated() {
    for cipher in [None, Some(Cipher::Rc4), Some(Cipher::TripleDes), Some(Cipher::AesGcm)] {
        let offered = [if cipher.is_some() { Privacy } else { Integrity }];
        let challenge = Challenge::new("r", [1; 24], &offered, cipher.as_slice());
        for harm in 0..3 {
            let [mut server, mut client] = shake(&challenge, &Protection::ALL).unwrap().map(|it| it.layer.unwrap());
            let mut send = |message: &[u8]| {
                let mut buffer = [b"head", message].concat();
                client.sending.wrap(&mut buffer, 4).unwrap();
                buffer.split_off(4)
            };
            let messages = Vec::from_iter((0..20).map(|length| vec![b'x'; length]));
            let wrapped = Vec::from_iter(messages.iter().map(|message| send(message)));
            assert_eq!(wrapped[19].starts_with(&messages[19]), cipher.is_none());
            for (wrapped, message) in wrapped.iter().zip(messages) {
                assert_eq!(server.receiving.unwrap(wrapped[..].into()).unwrap(), message);
            }
            let mut next = send(b"next");
            match harm {
                0 => next[0] ^= 1,
                1 => next.truncate(5),
                _ => next.clone_from(&wrapped[19]),
            }
            let error = server.receiving.unwrap(next[..].into()).unwrap_err();
            assert_eq!(error.to_string(), "a message has been altered on its way");
        }
    }
}

#[test]
fn a_response_is_good_for_one_challenge_one_password_and_what_was_offered() {
    let challenge = |nonce, offered| Challenge::new("r", [nonce; 24], &[offered], &[Cipher::TripleDes]);
    let response =
        |to: Challenge| Response::parse(&respond(&to, &password(), "/", &Protection::ALL, [2; 24]).unwrap().0);
    let verify = |to: Challenge, password: &[u8]| challenge(1, Privacy).verify(&response(to).unwrap(), password).err();
    assert_eq!(verify(challenge(1, Privacy), PASSWORD), None);
    assert_eq!(verify(challenge(1, Privacy), b"another"), Some(not_ours()));
    assert_eq!(verify(challenge(9, Privacy), PASSWORD), Some(not_ours()));
    assert_eq!(verify(challenge(1, Authentication), PASSWORD), Some(Protection::none_shared(&[Privacy])));
    assert_eq!(shake(&challenge(1, Integrity), &[Privacy]).err(), Some(Protection::none_shared(&[Integrity])));
}

#[test]
fn a_client_believes_no_server_that_lacks_the_password() {
    let challenge = Challenge::new("r", [1; 24], &[Authentication], &[Cipher::AesGcm]);
    let (_, client) = respond(&challenge, &password(), "/", &Protection::ALL, [2; 24]).unwrap();
    assert_eq!(client.agreement.protection, Privacy);
    assert_eq!(client.finish(b"").err(), Some("the server does not know the token's password".into()));
}

#[test]
fn directives_may_be_quoted_and_none_may_come_twice() {
    let given = Directives::parse(br#"a=1 , B="x,\"y\\",,c="""#).unwrap();
    assert_eq!(["a", "b", "c", "d"].map(|name| given.get(name)), [Some("1"), Some(r#"x,"y\"#), Some(""), None]);
    for malformed in ["a=1,a=2", "a", "a=\"open"] {
        assert_eq!(Directives::parse(malformed.as_bytes()).err(), Some("a message of DIGEST-MD5 is malformed".into()));
    }
}
