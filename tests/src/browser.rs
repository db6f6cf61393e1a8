//! Headless Chromium, driven through its DevTools protocol over a pair of pipes.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;

use base64::prelude::*;
use serde_json::{Value, json};

use crate::{folder::Folder, paths, process::Process, tools, wait};

pub const DESKTOP: u32 = 1280;
pub const PHONE: u32 = 375;

pub struct Browser {
    channel: BufReader<UnixStream>,
    session: Value,
    calls: u64,
    _process: Process,
    _profile: Folder,
}

impl Browser {
    /// Shows the page in a window of this width. None if the test must be skipped.
    pub fn open(url: &str, width: u32) -> Option<Self> {
        if tools::skip_without(&["chromium"]) {
            return None;
        }
        let profile = Folder::default();
        let (ours, theirs) = UnixStream::pair().unwrap();
        let mut chromium = tools::command("chromium");
        chromium.args([
            "--headless",
            "--remote-debugging-pipe",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
        ]);
        chromium.args([
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
        ]);
        chromium.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        chromium.arg(format!("--user-data-dir={}", profile.path().display()));
        // SAFETY: geteuid takes no arguments and cannot fail.
        chromium.args((unsafe { libc::geteuid() } == 0).then_some("--no-sandbox"));
        // SAFETY: the closure only makes system calls, as is required after a fork. Chromium reads
        // descriptor 3 and writes 4. The copy above them has no close-on-exec flag to inherit.
        unsafe {
            chromium.pre_exec(move || {
                let copy = libc::fcntl(theirs.as_raw_fd(), libc::F_DUPFD, 5);
                (libc::dup2(copy, 3) == 3 && libc::dup2(copy, 4) == 4)
                    .then_some(())
                    .ok_or_else(std::io::Error::last_os_error)
            });
        }
        ours.set_read_timeout(Some(wait::PATIENCE)).unwrap();
        let channel = BufReader::new(ours);
        let _process = Process::spawn(chromium);
        let mut browser =
            Self { channel, session: Value::Null, calls: 0, _process, _profile: profile };
        let target = browser.call("Target.createTarget", json!({"url": url}))["targetId"].take();
        browser.session = browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"].take();
        browser.resize(width);
        browser.wait_for("location.protocol == 'http:' && document.readyState == 'complete'");
        Some(browser)
    }

    pub fn resize(&mut self, width: u32) {
        let metrics =
            json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics);
    }

    /// The value of a JavaScript expression.
    #[track_caller]
    pub fn value(&mut self, expression: &str) -> Value {
        let mut answer =
            self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}));
        assert!(answer["exceptionDetails"].is_null(), "{expression}: {answer}");
        answer["result"]["value"].take()
    }

    #[track_caller]
    pub fn wait_for(&mut self, condition: &str) {
        wait::until(condition, || self.value(condition) == true);
    }

    /// The text that a reader sees of each visible element.
    #[track_caller]
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let all = format!(
            "[...document.querySelectorAll({selector:?})].filter(it => it.checkVisibility()).map(it => it.innerText)"
        );
        serde_json::from_value(self.value(&all)).unwrap()
    }

    /// Replaces the text in a field.
    pub fn type_into(&mut self, selector: &str, text: &str) {
        self.value(&format!("document.querySelector({selector:?}).select(); document.querySelector({selector:?}).focus()"));
        self.call("Input.insertText", json!({"text": text}));
    }

    /// Waits until a visible element has this text.
    #[track_caller]
    pub fn wait_for_text(&mut self, selector: &str, text: &str) {
        wait::until(&format!("{selector} says {text:?}"), || {
            self.texts(selector).iter().any(|seen| seen.contains(text))
        });
    }

    /// Waits until the element is shown within the window, wherever that is scrolled to.
    #[track_caller]
    pub fn wait_until_in_view(&mut self, selector: &str) {
        self.wait_for(&format!(
            "(it => it.height > 0 && it.top >= 0 && it.bottom <= innerHeight + 1)\
             (document.querySelector({selector:?}).getBoundingClientRect())"
        ));
    }

    pub fn double_click(&mut self, selector: &str) {
        let place = self.value(&format!(
            "(it => (it.scrollIntoView(), it.getBoundingClientRect().toJSON()))(document.querySelector({selector:?}))"
        ));
        let [x, y] = ["left", "top"].map(|edge| place[edge].as_f64().unwrap() + 16.0);
        for clicks in [1, 2] {
            for kind in ["mousePressed", "mouseReleased"] {
                let event =
                    json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": clicks});
                self.call("Input.dispatchMouseEvent", event);
            }
        }
    }

    /// Writes `target/NAME-WIDTH.png` for a phone and a desktop, on neither of which the page may be
    /// wider than the window.
    #[track_caller]
    pub fn save_pictures(&mut self, name: &str) {
        for width in [PHONE, DESKTOP] {
            self.resize(width);
            let fits = self.value("document.documentElement.scrollWidth <= innerWidth");
            assert_eq!(fits, true, "at {width}");
            let picture = self.call("Page.captureScreenshot", json!({}))["data"].take();
            let picture = BASE64_STANDARD.decode(picture.as_str().unwrap()).unwrap();
            std::fs::write(paths::root(&format!("target/{name}-{width}.png")), picture).unwrap();
        }
        let page = self.value("document.documentElement.outerHTML");
        std::fs::write(paths::root(&format!("target/{name}.html")), page.as_str().unwrap())
            .unwrap();
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut message = json!({"id": self.calls, "method": method, "params": params});
        if !self.session.is_null() {
            message["sessionId"] = self.session.clone();
        }
        self.channel.get_mut().write_all(format!("{message}\0").as_bytes()).unwrap();
        loop {
            let mut bytes = Vec::new();
            self.channel.read_until(0, &mut bytes).unwrap();
            let mut answer: Value =
                serde_json::from_slice(bytes.strip_suffix(&[0]).expect("Chromium has gone"))
                    .unwrap();
            if answer["id"] == self.calls {
                return answer["result"].take();
            }
        }
    }
}
