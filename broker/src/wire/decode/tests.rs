use bytes::BufMut;
use fastrand::Rng;
use kafka_protocol::messages::*;

use super::*;
use crate::api::{APIS, ApiCodec};

fn codecs() -> Vec<&'static ApiCodec> {
    APIS.values().map(|api| &api.codec).collect()
}

fn api(key: ApiKey) -> &'static Api {
    &APIS[&(key as i16)]
}

/// Makes random bodies from the table.
struct Generator<'a> {
    rng: &'a mut Rng,
    version: i16,
    flexible: bool,
    /// What all text is made of, if not of random letters.
    letter: Option<&'static [u8]>,
    body: Vec<u8>,
}

impl Generator<'_> {
    fn body(rng: &mut Rng, key: ApiKey, version: i16) -> Vec<u8> {
        Self::spelt(rng, key, version, None)
    }

    fn spelt(rng: &mut Rng, key: ApiKey, version: i16, letter: Option<&'static [u8]>) -> Vec<u8> {
        let flexible = key.request_header_version(version) >= 2;
        let mut generator = Generator { rng, version, flexible, letter, body: Vec::new() };
        generator.field(Shape::Struct(api(key).shape));
        generator.body
    }

    fn length(&mut self, below: u8, width: usize) -> usize {
        let length = self.rng.u8(..below);
        self.put_length(length, width);
        length.into()
    }

    fn put_length(&mut self, length: u8, width: usize) {
        if self.flexible {
            self.body.push(length + 1);
        } else {
            self.body.put_uint(length.into(), width);
        }
    }

    fn field(&mut self, field: Shape) {
        match field {
            Shape::Fixed(size) => self.body.extend((0..size).map(|_| self.rng.u8(..))),
            Shape::Flag => self.body.push(self.rng.u8(0..=1)),
            Shape::Text => {
                let letters = self.rng.usize(..9);
                let text = match self.letter {
                    Some(letter) => letter.repeat(letters),
                    None => (0..letters).map(|_| self.rng.alphabetic() as u8).collect(),
                };
                self.put_length(text.len() as u8, 2);
                self.body.extend(text);
            }
            Shape::Blob => {
                let length = self.length(40, 4);
                self.field(Shape::Fixed(length));
            }
            Shape::List(entry) => (0..self.length(4, 4)).for_each(|_| self.field(*entry)),
            Shape::Rows(fields) => (0..self.length(4, 4)).for_each(|_| self.field(Shape::Struct(fields))),
            Shape::Struct(fields) => {
                fields.iter().for_each(|field| self.field(*field));
                if self.flexible {
                    self.body.extend(if self.rng.bool() { &[0][..] } else { &[1, 99, 2, 0xff, 0xff] });
                }
            }
            Shape::Optional(fields) if self.rng.bool() => {
                self.body.push(1);
                self.field(Shape::Struct(fields));
            }
            Shape::Optional(_) => self.body.push(0xff),
            Shape::Since(first, field) if self.version >= first => self.field(*field),
            Shape::Until(last, field) if self.version <= last => self.field(*field),
            Shape::Since(..) | Shape::Until(..) | Shape::Tag(..) => {}
        }
    }
}

/// The number of bytes left after the walk.
fn walk(key: ApiKey, version: i16, body: &[u8]) -> Result<usize, Flaw> {
    let mut walk = Walk::new(key, version, body);
    walk.field(Shape::Struct(api(key).shape))?;
    Ok(walk.rest.len())
}

fn each_version(mut test: impl FnMut(&ApiCodec, i16, &mut Rng)) {
    let mut rng = Rng::with_seed(9092);
    for codec in codecs() {
        codec.versions.clone().for_each(|version| test(codec, version, &mut rng));
    }
}

#[test]
fn every_api_that_is_served_has_a_shape_that_is_tested() {
    let codecs = codecs();
    for api in APIS.values() {
        let codec = codecs.iter().find(|codec| codec.key == api.key).expect(&api.name);
        assert!(codec.versions.contains(api.versions.end()), "{}", api.name);
    }
}

#[test]
fn shapes_describe_exactly_what_the_codec_reads_and_writes() {
    each_version(|codec, version, rng| {
        for _ in 0..50 {
            let (key, body) = (codec.key, Generator::body(rng, codec.key, version));
            assert_eq!((codec.again)(body.clone().into(), version), Some((body.clone(), 0)), "{key:?} v{version}");
            assert_eq!(walk(key, version, &body), Ok(0), "{key:?} v{version}");
            if !body.is_empty() {
                assert_eq!(walk(key, version, &body[..rng.usize(..body.len())]), Err(Flaw::Truncated));
            }
        }
    });
}

/// A count that slipped past the walk would abort this test in the allocator.
#[test]
fn damaged_requests_that_pass_are_read_by_the_codec_as_the_walk_read_them() {
    let (mut passed, mut refused) = (0, 0);
    each_version(|codec, version, rng| {
        for _ in 0..500 {
            let mut body = Generator::body(rng, codec.key, version);
            for _ in 0..rng.usize(1..4) {
                let at = rng.usize(..=body.len());
                let until = body.len().min(at + rng.usize(..5));
                let noise = [rng.u8(..)];
                let damage: [&[u8]; 6] =
                    [&noise, &[], &[0], &[0xff; 4], &[0x7f, 0xff, 0xff, 0xff], &[0xff, 0xff, 0xff, 0xff, 7]];
                body.splice(at..until, rng.choice(damage).unwrap().iter().copied());
            }
            let Ok(left) = walk(codec.key, version, &body) else {
                refused += 1;
                continue;
            };
            if let Some((_, codec_left)) = (codec.again)(body.into(), version) {
                passed += 1;
                // Fetch ends in tags that the codec reads by their content.
                assert!(codec_left == left || codec.key == ApiKey::Fetch, "{:?} v{version}", codec.key);
            }
        }
    });
    assert!(passed > 5000 && refused > 5000, "{passed} passed and {refused} were refused");
}

#[test]
fn counts_that_would_exhaust_memory_are_refused() {
    assert_eq!(walk(ApiKey::Metadata, 1, &[0x7f, 0xff, 0xff, 0xff]), Err(Flaw::TooManyEntries));
    assert_eq!(walk(ApiKey::Metadata, 1, &[0, 1, 0, 0]), Err(Flaw::Truncated));
    assert_eq!(walk(ApiKey::Metadata, 1, &[0xff, 0xff, 0xff, 0xfe]), Err(Flaw::Negative));
    assert_eq!(walk(ApiKey::Metadata, 1, &[0xff; 4]), Ok(0), "null asks for all topics");

    let mut empty_names = (MAX_ENTRIES as u32 + 1).to_be_bytes().to_vec();
    empty_names.resize(4 + 2 * (MAX_ENTRIES + 1), 0);
    assert_eq!(walk(ApiKey::DeleteGroups, 0, &empty_names), Err(Flaw::TooManyEntries));
}

#[test]
fn a_false_tag_size_cannot_hide_a_count_from_the_walk() {
    let partition = fetch_request::FetchPartition::default().with_replica_directory_id(uuid::Uuid::max());
    let topic = fetch_request::FetchTopic::default().with_partitions(vec![partition]);
    let mut body = Vec::new();
    kafka_protocol::protocol::Encodable::encode(&FetchRequest::default().with_topics(vec![topic]), &mut body, 17)
        .unwrap();
    assert_eq!(walk(ApiKey::Fetch, 17, &body), Ok(0));
    let size = memchr::memmem::find(&body, &[1, 0, 16, 0xff]).unwrap() + 2;
    body[size] = 17;
    assert_eq!(walk(ApiKey::Fetch, 17, &body), Err(Flaw::TagSize));
}

#[test]
fn text_that_is_not_utf8_reaches_the_codec_mended_in_every_field_of_every_request() {
    each_version(|codec, version, rng| {
        let seed = rng.u64(..);
        let body = |letter| Generator::spelt(&mut Rng::with_seed(seed), codec.key, version, Some(letter));
        let no_header_tags: &[u8] = if codec.key.request_header_version(version) >= 2 { &[0] } else { &[] };
        let mut frame = Bytes::from([no_header_tags, &body(b"\xff")].concat());
        check(api(codec.key), version, &mut frame).unwrap();
        assert_eq!(frame, body("\u{FFFD}".as_bytes()), "{:?} v{version}", codec.key);
        assert!((codec.again)(frame, version).is_some());
    });
}

#[test]
fn mending_is_bounded() {
    let longest = [&i16::MAX.to_be_bytes()[..], &[0xff; i16::MAX as usize]].concat();
    let groups = |count: u32| Bytes::from([&count.to_be_bytes()[..], &longest.repeat(count as usize)].concat());
    let mut one = groups(1);
    check(api(ApiKey::DeleteGroups), 0, &mut one).unwrap();
    let decoded: DeleteGroupsRequest = kafka_protocol::protocol::Decodable::decode(&mut one, 0).unwrap();
    assert_eq!(decoded.groups_names[0].as_str(), "\u{FFFD}".repeat(10_922));
    assert_eq!(check(api(ApiKey::DeleteGroups), 0, &mut groups(200)), Err(Flaw::NotText));

    let mut header = Bytes::from_static(b"\0\x03\0\x01\0\0\0\x07\0\x04caf\xe9");
    assert_eq!(RequestPrefix::take(&mut header).unwrap().client_id.as_str(), "caf\u{FFFD}");
}
