//! What Go gives for each input. The peer tests also compare these functions with `opa eval`.

use tollgate_go::printf::Operand::{BigInt, Float, Int, Text};
use tollgate_go::printf::sprintf;
use tollgate_go::regex::{self, Regex};
use tollgate_go::url::{self, Url};
use tollgate_go::{duration, time};

fn generated(rng: &mut fastrand::Rng, pieces: &str) -> String {
    let pieces: Vec<_> = pieces.split(' ').collect();
    (0..rng.u8(..8)).map(|_| *rng.choice(&pieces).unwrap()).collect()
}

#[test]
fn a_printed_duration_parses_back() {
    for text in ["0s", "1ns", "1.5µs", "-2.25ms", "1m0s", "1h0m30.5s", "-2562047h47m16.854775808s"]
    {
        assert_eq!(duration::print(duration::parse(text).unwrap()), text);
    }
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let nanoseconds = rng.i64(..) >> rng.u8(..64);
        assert_eq!(duration::parse(&duration::print(nanoseconds)), Some(nanoseconds));
    }
    for text in ["", "1", "s", "1d", ".s", "1s1", "2562048h", "--1s"] {
        assert_eq!(duration::parse(text), None, "{text}");
    }
    assert_eq!(duration::parse_with_units("1.5d1ns", &[("d", 10)]), Some(16));
}

#[test]
fn a_time_is_read_and_written_by_its_layout_and_zone() {
    let read = time::parse("02/01/2006 15:04", "31/07/2024 22:30").unwrap();
    let in_berlin = read.with_time_zone(time::zone("Europe/Berlin").unwrap());
    assert_eq!(time::format("RFC3339", &in_berlin), "2024-08-01T00:30:00+02:00");
    assert!(time::parse("RFC3339", "2023-02-29T00:00:00Z").is_none());
    assert!(time::zone("europe/berlin").is_none());
}

#[test]
fn a_url_keeps_what_was_written() {
    let url = Url::parse("HTTPS://me@[::1]:80/a%2Fb c?x=1+2&y;z&%zz#f%20").unwrap();
    assert_eq!([url.scheme(), url.host(), url.hostname()], ["https", "[::1]:80", "::1"]);
    assert_eq!([url.port(), url.raw_path(), url.raw_fragment()], ["80", "/a%2Fb c", ""]);
    assert_eq!([url.path(), url.escaped_path(), url.fragment()], ["/a/b c", "/a/b%20c", "f "]);
    assert_eq!(Vec::from_iter(url.query_pairs()), [("x".into(), "1 2".into())]);
    for text in [":a", "1:a", "//a:b", "//[a]", "//[::1", "//a%41", "/%", "/#%", "//a b", "/\n"] {
        assert!(Url::parse(text).is_err(), "{text}");
    }
    for relative in ["", "a/b", "?a"] {
        assert!(Url::parse(relative).is_ok() && Url::parse_request(relative).is_err());
    }
    assert_eq!(Url::parse_request("//a/b").unwrap().path(), "//a/b");
    assert_eq!(Url::parse("//a/b").unwrap().path(), "/b");
}

#[test]
fn a_regular_expression_has_the_syntax_and_the_empty_matches_of_go() {
    let regex = |pattern| Regex::new(pattern).unwrap();
    assert!(!regex(r"\d").is_match("٣") && regex(r"^\Qa.\E{$").is_match("a.{"));
    assert_eq!(regex("a*").split("baaac"), ["b", "c"]);
    assert_eq!(regex(",").split("a,"), ["a", ""]);
    assert_eq!(regex("").split("aé"), ["a", "é"]);
    assert_eq!(regex("a*").find_all("baab", 9), [0..0, 1..3, 4..4]);
    assert_eq!(regex("(a)|(b)").captures_all("ba", 1), [[Some(0..1), None, Some(0..1)]]);
    assert_eq!(regex("(?<x>a)").replace_all("ba", "${x}$1$$", false), "baa$");
    let error = Regex::new("a**").err().unwrap().to_string();
    assert_eq!(error, "error parsing regexp: invalid nested repetition operator: `a**`");
}

#[test]
fn sprintf_always_gives_text() {
    let big = "18446744073709551616";
    let cases: &[(&str, &[_], &str)] = &[
        ("%5v|%-5v|%+v", &[Int(1), Text("é".into()), Int(2)], "    1|é    |2"),
        ("%05d %#x %6.3d %#o", &[Int(-12), Int(255), Int(7), Int(8)], "-0012 0xff    007 010"),
        (
            "%v %v %.2f %.3g",
            &[Float(1e6), Float(0.5), Float(2.0), Float(1e3)],
            "1e+06 0.5 2.00 1e+03",
        ),
        (
            "%q %+q %q",
            &[Text("\t\u{200b}é".into()), Text("é".into()), Int(39)],
            r#""\t\u200bé" "\u00e9" '\''"#,
        ),
        (
            "%x %f",
            &[BigInt(big), BigInt(big)],
            "10000000000000000 %!f(big.Int=18446744073709551616)",
        ),
        ("%*d|%[1]d|%[9]d", &[Int(-3), Int(1)], "1  |-3|%!d(BADINDEX)"),
        ("%d %d %", &[Text("a".into())], "%!d(string=a) %!d(MISSING) %!(NOVERB)"),
        ("100%%", &[Int(1), Float(1.5)], "100%%!(EXTRA int=1, float64=1.5)"),
    ];
    for (format, operands, expected) in cases {
        assert_eq!(sprintf(format, operands), *expected);
    }
    assert_eq!(sprintf("%.70000f", &[Float(1.0)]).len(), 70_002);
}

#[test]
fn generated_text_panics_no_parser_and_survives_escaping() {
    let mut rng = fastrand::Rng::with_seed(1);
    let operands = [Int(-3), Float(0.25), Text("é".into()), BigInt("-99999999999999999999")];
    for _ in 0..5000 {
        let format = generated(&mut rng, "% % % [ ] * . 0 2 - # + é v d x q e g c U");
        assert!(sprintf(&format, &operands).is_empty() <= format.contains('%'), "{format}");

        let text = generated(&mut rng, r"a é : / // [ ] ::1 % %41 %ff @ ? # + . * ( \ { 1 h");
        if let Ok(url) = Url::parse(&text) {
            assert!(url.escaped_path().is_ascii() && url.hostname().len() <= url.host().len());
        }
        _ = (duration::parse(&text), time::parse(&text, &text), Regex::new(&text).is_ok());
        assert_eq!(url::query_unescape(&url::query_escape(&text)).as_ref(), Some(&text));
        let literal = Regex::new(&format!("^{}$", regex::quote(&text))).unwrap();
        assert!(literal.is_match(&text), "{text}");
    }
}
