//! Colours, by the role that they play.

use std::path::Path;

use perfscale_engine::model::{Diagnostic, LoadError};
use perfscale_engine::{Node, Problem, Source, read_yaml};
use ratatui::style::{Color, Style};

const SHIPPED: [(&str, &str); 5] = [
    ("terminal", include_str!("../themes/terminal.yaml")),
    ("dark", include_str!("../themes/dark.yaml")),
    ("light", include_str!("../themes/light.yaml")),
    ("high-contrast", include_str!("../themes/high-contrast.yaml")),
    ("mono", include_str!("../themes/mono.yaml")),
];

macro_rules! roles {
    ($($role:ident),*) => {
        #[derive(Debug, Clone, Default)]
        pub struct Theme {
            pub name: String,
            $(pub $role: Color,)*
        }

        impl Theme {
            /// The roles that the file leaves out keep their colours.
            fn overlaid(mut self, file: &Node) -> Result<Self, Problem> {
                file.fields(&[$(stringify!($role)),*])?;
                for (role, value) in file.entries()? {
                    let colour = colour(value).map_err(|it| if value.is_null() { missing(role) } else { it })?;
                    $(if role.text()? == stringify!($role) { self.$role = colour })*
                }
                Ok(self)
            }
        }
    };
}

roles!(background, text, muted, border, accent, good, warn, bad, latency, published, received, backlog);

fn colour(value: &Node) -> Result<Color, Problem> {
    let parsed = value.parse("a colour", |text| text.parse().map_err(|_| format!("`{text}` is no colour")));
    parsed.map_err(|problem| {
        problem.hint("write a name such as `cyan` or `light red`, `\"#5ccfe6\"`, a number up to 255, or `reset`")
    })
}

fn missing(role: &Node) -> Problem {
    role.problem("this role has no colour").hint("put quotes around a colour that starts with `#`")
}

impl Theme {
    fn read(name: &str, source: &Source, base: &Self) -> Result<Self, LoadError> {
        read_yaml(source, |file| Self { name: name.to_owned(), ..base.clone() }.overlaid(file))
    }

    pub fn quiet(&self) -> Style {
        if self.muted == self.text { Style::new().fg(self.text).dim() } else { Style::new().fg(self.muted) }
    }
}

/// How the dashboard is drawn.
#[derive(Debug, Clone)]
pub struct Look {
    /// The one in use first.
    themes: Vec<Theme>,
    pub(crate) is_ascii: bool,
}

pub fn colour_is_off() -> bool {
    std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
}

fn locale_is_utf8() -> bool {
    let mut settings = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().filter_map(|name| std::env::var(name).ok());
    settings
        .find(|locale| !locale.is_empty())
        .is_some_and(|locale| locale.to_lowercase().replace('-', "").contains("utf8"))
}

impl Look {
    /// `theme` is the name of a shipped theme, or the path of a file. The environment decides what is not asked for.
    pub fn new(theme: Option<&str>, ascii: bool) -> Result<Self, LoadError> {
        Self::exactly(theme.unwrap_or(if colour_is_off() { "mono" } else { "terminal" }), ascii || !locale_is_utf8())
    }

    pub(crate) fn exactly(theme: &str, is_ascii: bool) -> Result<Self, LoadError> {
        let shipped = |(name, yaml): (&str, &str)| {
            Theme::read(name, &Source::Text { name: name.to_owned(), yaml: yaml.to_owned() }, &Theme::default())
        };
        let mut themes = SHIPPED.into_iter().map(shipped).collect::<Result<Vec<_>, _>>()?;
        match themes.iter().position(|shipped| shipped.name == theme) {
            Some(place) => themes.rotate_left(place),
            None if Path::new(theme).exists() || theme.contains(['.', '/']) => {
                themes.insert(0, Theme::read(theme, &Source::File(theme.into()), &themes[0])?);
            }
            None => {
                let hint = Some(format!("give a file, or one of: {}", SHIPPED.map(|(name, _)| name).join(", ")));
                return Err(LoadError {
                    diagnostics: vec![Diagnostic { message: format!("unknown theme {theme:?}"), hint, location: None }],
                });
            }
        }
        Ok(Self { themes, is_ascii })
    }

    pub(crate) fn theme(&self) -> &Theme {
        &self.themes[0]
    }

    pub(crate) fn next_theme(&mut self) {
        self.themes.rotate_left(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As WCAG 2 defines it.
    fn contrast(first: Color, second: Color) -> f64 {
        let luminance = |colour| {
            let Color::Rgb(red, green, blue) = colour else { panic!("{colour} depends on the terminal") };
            let linear =
                |value: f64| if value <= 0.04045 { value / 12.92 } else { ((value + 0.055) / 1.055).powf(2.4) };
            let [red, green, blue] = [red, green, blue].map(|channel| linear(f64::from(channel) / 255.0));
            0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05
        };
        (luminance(first) / luminance(second)).max(luminance(second) / luminance(first))
    }

    #[test]
    fn each_theme_is_readable_on_its_background() {
        for (name, least) in [("dark", 4.5), ("light", 4.5), ("high-contrast", 7.0)] {
            let it = Look::exactly(name, false).unwrap().theme().clone();
            for colour in [
                it.text,
                it.muted,
                it.accent,
                it.good,
                it.warn,
                it.bad,
                it.latency,
                it.published,
                it.received,
                it.backlog,
            ] {
                assert!(contrast(colour, it.background) >= least, "{colour} in {name}");
            }
            assert!(contrast(it.border, it.background) >= 1.7, "{name}");
        }
        // These two cannot know the background, so they use no colour that a light or a dark one would swallow.
        for name in ["terminal", "mono"] {
            let theme = format!("{:?}", Look::exactly(name, false).unwrap().theme());
            assert!(
                theme.contains("background: Reset")
                    && ["Rgb", "Black", "White", ": Gray"].iter().all(|it| !theme.contains(it))
            );
        }
    }

    #[test]
    fn a_theme_file_may_set_only_some_roles_and_its_mistakes_are_located() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let load = |yaml: &str| {
            std::fs::write(&file, yaml).unwrap();
            Look::exactly(file.path().to_str().unwrap(), false).map_err(|error| error.to_string())
        };
        let look = load("\u{feff}accent: '#010203'\r\nbad: 208\r\n").unwrap();
        assert_eq!(
            [look.theme().accent, look.theme().bad, look.theme().good],
            [Color::Rgb(1, 2, 3), Color::Indexed(208), Color::Green]
        );
        for (yaml, place, words) in [
            ("\naccent: teal", ":2:9:", "no colour"),
            ("acent: red", ":1:1:", "`accent`?"),
            ("bad: #ff0000", ":1:1:", "quotes"),
        ] {
            assert!(load(yaml).is_err_and(|error| error.contains(place) && error.contains(words)), "{yaml}");
        }
    }
}
