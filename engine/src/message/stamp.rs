//! Who sent a message, its number and its send time.
//!
//! Written as `ps1~` and 40 characters of URL-safe base64, which JSON, headers and URLs all carry unescaped.

use std::fmt;
use std::sync::LazyLock;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use memchr::memmem::Finder;

use super::Time;

const PREFIX: &[u8] = b"ps1~";
const PACKED: usize = 30;

static FINDER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(PREFIX));

/// One VU of one run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(Rust, packed(4))]
pub struct Sender {
    /// Random, and 48 bits long.
    pub(crate) run: u64,
    /// Never reused in a run, unlike `${vu}`.
    pub(crate) vu: u32,
}

impl Sender {
    pub(crate) fn random_run() -> u64 {
        fastrand::u64(..1 << 48)
    }

    /// As it stands in the names of what the run makes on a broker.
    pub(crate) fn run_id(run: u64) -> String {
        format!("{run:012x}")
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub(crate) sender: Sender,
    /// The low bits of the sender's `${iter}`.
    pub(crate) iteration: u32,
    pub(crate) seq: u64,
    pub(crate) sent_at: Time,
}

impl Stamp {
    pub const HEADER: &str = "Perfscale-Stamp";
    pub const LEN: usize = PREFIX.len() + PACKED / 3 * 4;

    /// Always ASCII.
    pub fn encode(&self) -> [u8; Self::LEN] {
        let mut text = [0; Self::LEN];
        self.encode_into(&mut text);
        text
    }

    #[inline]
    pub(crate) fn append_to(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&[0; Self::LEN]);
        out.last_chunk_mut().into_iter().for_each(|text| self.encode_into(text));
    }

    #[inline(always)]
    fn encode_into(&self, text: &mut [u8; Self::LEN]) {
        let Self { sender: Sender { run, vu }, iteration, seq, sent_at } = *self;
        let words = [run, u64::from(vu) << 32 | u64::from(iteration), seq, sent_at.0].map(u64::to_be_bytes);
        let (prefix, digits) = text.split_at_mut(PREFIX.len());
        prefix.copy_from_slice(PREFIX);
        BASE64_URL_SAFE_NO_PAD.encode_slice(&words.as_flattened()[2..], digits).expect("LEN is the encoded length");
    }

    /// The stamp that `text` starts with.
    pub fn decode(text: &[u8]) -> Option<Self> {
        // Two leading zeros widen the run to a whole word.
        let mut packed = [0; 2 + PACKED];
        let digits = text.get(..Self::LEN)?.strip_prefix(PREFIX)?;
        BASE64_URL_SAFE_NO_PAD.decode_slice(digits, &mut packed[2..]).ok()?;
        let word = |at: usize| packed[at..].first_chunk().copied().map(u64::from_be_bytes);
        let (vu, iteration) = word(8).map(|both| ((both >> 32) as u32, both as u32))?;
        Some(Self { sender: Sender { run: word(0)?, vu }, iteration, seq: word(16)?, sent_at: Time(word(24)?) })
    }

    /// The first stamp anywhere in `payload`.
    pub fn find(payload: &[u8]) -> Option<Self> {
        FINDER.find_iter(payload).find_map(|at| Self::decode(&payload[at..]))
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(str::from_utf8(&self.encode()).map_err(|_| fmt::Error)?)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_wire_form_does_not_change() {
        let stamp = Stamp { sender: Sender { run: 1, vu: 2 }, iteration: 3, seq: 4, sent_at: Time(5) };
        assert_eq!(&stamp.encode(), b"ps1~AAAAAAABAAAAAgAAAAMAAAAAAAAABAAAAAAAAAAF");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn survives_inside_json(run in ..1_u64 << 48, vu: u32, iteration: u32, seq: u64, time: u64, around: String) {
            let stamp = Stamp { sender: Sender { run, vu }, iteration, seq, sent_at: Time(time) };
            let text = String::from_utf8(stamp.encode().to_vec()).unwrap();
            let json = serde_json::json!(["ps1~ is not one", around, text]).to_string();
            prop_assert_eq!(Stamp::find(json.as_bytes()), Some(stamp));
        }

        #[test]
        fn a_cut_or_damaged_stamp_is_no_stamp(at in 0..Stamp::LEN) {
            let mut text = Stamp::default().encode();
            prop_assert_eq!(Stamp::find(&text[..at]), None);
            text[at] = b'"';
            prop_assert_eq!(Stamp::find(&text), None);
        }
    }
}
