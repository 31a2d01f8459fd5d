//! Version requirements as people write them in a manifest.

use uv_pep440::{Operator, VersionSpecifier};

use crate::model::VersionSpecifiers;

/// PEP 440 specifiers, `*`, or a bare version, which is exact.
pub fn specifiers(text: &str) -> Result<VersionSpecifiers, String> {
    let text = match text.trim() {
        "" | "*" => return Ok(VersionSpecifiers::empty()),
        bare if bare.starts_with(|c: char| c.is_ascii_digit()) => format!("=={bare}"),
        text => text.to_owned(),
    };
    text.parse().map_err(|error: uv_pep440::VersionSpecifiersParseError| {
        error.to_string().lines().next().unwrap_or_default().trim_end_matches(':').to_owned()
    })
}

/// The conda spec for `python`. A bare `3.12` is the series: nobody means 3.12.0 by it.
pub fn python_spec(text: &str) -> String {
    let text = text.trim();
    let is_series =
        text.split('.').count() <= 2 && text.split('.').all(|n| n.parse::<u32>().is_ok());
    if is_series {
        return format!("{text}.*");
    }
    specifiers(text).map_or_else(|_| text.to_owned(), |specifiers| conda_spec(&specifiers))
}

/// The conda version spec that takes the same releases.
pub fn conda_spec(specifiers: &VersionSpecifiers) -> String {
    let clause = |specifier: &VersionSpecifier| match specifier.operator() {
        Operator::EqualStar => format!("{}.*", specifier.version()),
        Operator::ExactEqual => format!("=={}", specifier.version()),
        _ => specifier.to_string(),
    };
    if specifiers.is_empty() {
        return "*".to_owned();
    }
    specifiers.iter().map(clause).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rattler_conda_types::{ParseStrictness, VersionSpec};

    use super::*;

    #[test]
    fn a_bare_version_is_exact_except_for_pythons_series() {
        assert_eq!(specifiers("2.5.1").unwrap().to_string(), "==2.5.1");
        assert_eq!(specifiers("2.5.*").unwrap().to_string(), "==2.5.*");
        assert_eq!(python_spec("3.10"), "3.10.*");
        assert_eq!(python_spec("3.10.4"), "==3.10.4");
        assert_eq!(python_spec("3.13.* *_cp313t"), "3.13.* *_cp313t");
    }

    proptest! {
        #![proptest_config(crate::model::seeded(256))]

        #[test]
        fn the_conda_spec_takes_the_same_releases(
            text in r"((<|<=|>|>=|==|!=|~=)3\.1[0-2](\.[01])?|(==|!=)3\.1[0-2]\.\*)(, <3\.1[0-3])?",
            version in r"3\.1[0-3]\.[0-2]",
        ) {
            let python = specifiers(&text).unwrap();
            let conda = VersionSpec::from_str(&conda_spec(&python), ParseStrictness::Lenient).unwrap();
            let by_conda: rattler_conda_types::Version = version.parse().unwrap();
            prop_assert_eq!(conda.matches(&by_conda), python.contains(&version.parse().unwrap()));
        }
    }
}
