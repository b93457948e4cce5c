//! One value in a text of `NAME=VALUE;NAME=VALUE`, which is how a strategy and an estimate's inputs
//! are written.

fn name_of(setting: &str) -> &str {
    setting.split('=').next().unwrap_or_default().trim()
}

pub fn names(settings: &str) -> impl Iterator<Item = &str> {
    settings
        .split(';')
        .map(name_of)
        .filter(|name| !name.is_empty())
}

pub fn get(settings: &str, name: &str) -> Option<String> {
    let setting = settings
        .rsplit(';')
        .find(|setting| name_of(setting).eq_ignore_ascii_case(name))?;
    Some(
        setting
            .split_once('=')
            .map_or("", |setting| setting.1)
            .replace("%3B", ";"),
    )
}

/// `None` removes it. The others keep their order.
pub fn set(settings: &mut String, name: &str, value: Option<&str>) {
    let mut new = value.map(|value| format!("{name}={}", value.replace(';', "%3B")));
    let kept = |old: &str| {
        if name_of(old).eq_ignore_ascii_case(name) {
            new.take()
        } else {
            Some(old.to_owned())
        }
    };
    let mut all: Vec<String> = settings
        .split(';')
        .filter(|old| !old.trim().is_empty())
        .filter_map(kept)
        .collect();
    all.extend(new);
    *settings = all.join(";");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_value_changes_and_the_others_stay() {
        let mut settings = " Route=f32;per=token;".to_owned();
        set(&mut settings, "route", Some("a;b=c"));
        set(&mut settings, "threshold", Some(""));
        set(&mut settings, "per", None);
        assert_eq!(names(&settings).collect::<Vec<_>>(), ["route", "threshold"]);
        assert_eq!(
            ["route", "threshold", "per"].map(|name| get(&settings, name)),
            [Some("a;b=c".into()), Some("".into()), None]
        );
    }
}
