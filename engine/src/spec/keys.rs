//! The keys that a map may have. The loader, `lint` and the JSON Schema all go by these tables.

#[derive(Debug, Clone, Copy)]
pub struct Key {
    pub name: &'static str,
    pub form: Form,
    /// For an editor to show.
    pub about: &'static str,
}

/// What a value looks like. A `${{ vars.… }}` may stand for any of them.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Form {
    Any,
    Text,
    /// A whole number of at least this.
    Whole(u64),
    /// A whole number from 0 to this.
    UpTo(u64),
    /// A time, in the unit that its key names.
    Number,
    Flag,
    Duration,
    Rate,
    Choice(&'static [&'static str]),
    Map(&'static [Key]),
    /// A single value, or else this map.
    TextOr(&'static [Key]),
    /// A map whose keys are the user's own.
    Named(&'static Form),
    List(&'static Form),
    OneOrMany(&'static Form),
    Step,
    /// The name of a driver.
    Driver,
    /// Those of the driver that is named beside them.
    Options,
    /// Metrics, each with its gates.
    Gates,
}

impl Key {
    pub const fn new(name: &'static str, form: Form, about: &'static str) -> Self {
        Self { name, form, about }
    }
}

impl AsRef<str> for Key {
    fn as_ref(&self) -> &str {
        self.name
    }
}

impl Form {
    /// The names in a table for [`Node::choice`](super::Node::choice).
    pub const fn names<T, const N: usize>(choices: &[(&'static str, T); N]) -> [&'static str; N] {
        let (mut names, mut index) = ([""; N], 0);
        while index < N {
            names[index] = choices[index].0;
            index += 1;
        }
        names
    }
}

/// Two tables as one.
macro_rules! joined {
    ($first:expr, $second:expr) => {
        &{
            let (mut all, mut index) = ([$first[0]; $first.len() + $second.len()], 0);
            while index < all.len() {
                all[index] = if index < $first.len() { $first[index] } else { $second[index - $first.len()] };
                index += 1;
            }
            all
        }
    };
}
pub(crate) use joined;

/// `keys! { "name": Form, "about"; … ..SHARED_KEY, … }`
macro_rules! keys {
    ($($name:literal: $form:expr, $about:literal;)* $(..$shared:path,)*) => {{
        #[allow(unused_imports, reason = "a table may name its forms in full")]
        use $crate::spec::Form::{self, *};
        &[$($crate::spec::Key::new($name, $form, $about),)* $($shared),*]
    }};
}
pub(crate) use keys;
