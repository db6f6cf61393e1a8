//! Denies every request with its stamp. Tests overwrite the digits in the compiled module, which
//! gives them any number of modules that differ in digest and verdict and are quick to compile.

use std::hint::black_box;

use exports::tollgate::policy::{settings, validator};
use tollgate::policy::types::{Request, Verdict};

wit_bindgen::generate!({ path: "../../../wit", world: "validating-policy" });

static STAMP: [u8; 10] = *b"stamp-0000";

struct Policy;

impl settings::Guest for Policy {
    fn configure(_: Vec<u8>) -> Result<(), String> {
        Ok(())
    }
}

impl validator::Guest for Policy {
    fn validate(_: Request) -> Result<Verdict, String> {
        // Hidden from the optimiser, which would fold the stamp into the code.
        let stamp = black_box(&STAMP);
        Ok(Verdict {
            allowed: false,
            message: String::from_utf8(stamp.to_vec()).ok(),
            code: None,
            warnings: Vec::new(),
            audit_annotations: Vec::new(),
        })
    }
}

export!(Policy);
