//! Headless Chromium, driven through WebDriver, and plain HTTP requests.

use std::os::unix::process::CommandExt;

use rustix::process::{Pid, Signal, getuid, kill_process_group};
use serde_json::{Value, json};

use crate::harness::{Lab, Process, eventually};

const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

/// The status and the body. The status is 0 if nobody answers.
pub fn request(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> (u16, String) {
    let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().new_agent();
    let mut request = ureq::http::Request::builder().method(method).uri(url);
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let Ok(mut response) = agent.run(request.body(body).unwrap()) else { return (0, String::new()) };
    (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
}

pub struct Browser {
    driver: Process,
    session: String,
}

impl Browser {
    pub fn open(lab: &Lab, url: &str) -> Self {
        let driver = lab.start(lab.shell("TMPDIR=$HOME exec chromedriver --port=0").process_group(0));
        let port = eventually("the driver listens", || {
            Some(driver.stdout().split_once("successfully on port ")?.1.split_once('.')?.0.to_owned())
        });
        let mut options = vec![
            "--headless",
            "--window-size=1280,1000",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*",
        ];
        if getuid().is_root() {
            options.push("--no-sandbox");
        }
        let mut browser = Self { driver, session: format!("http://127.0.0.1:{port}/session") };
        let capabilities = json!({"goog:chromeOptions": {"args": options}, "unhandledPromptBehavior": "ignore"});
        let session = browser.command("", json!({"capabilities": {"alwaysMatch": capabilities}})).unwrap();
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser.go(url);
        browser
    }

    fn command(&self, path: &str, body: Value) -> Result<Value, String> {
        match request("POST", &format!("{}{path}", self.session), &[], &body.to_string()) {
            (200, answer) => Ok(serde_json::from_str::<Value>(&answer).unwrap()["value"].take()),
            (_, error) => Err(error),
        }
    }

    pub fn go(&self, url: &str) {
        self.command("/url", json!({"url": url})).unwrap();
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.command("/execute/sync", json!({"script": format!("return {expression}"), "args": []})).unwrap()
    }

    /// What can be read in the elements that a selector finds, with single spaces between the words.
    pub fn text(&self, selector: &str) -> String {
        let shown = "it => it instanceof SVGElement ? it.textContent : it.checkVisibility() ? it.innerText : ''";
        let texts = self.evaluate(&format!("Array.from(document.querySelectorAll({selector:?}), {shown}).join(' ')"));
        Vec::from_iter(texts.as_str().unwrap().split_whitespace()).join(" ")
    }

    #[track_caller]
    pub fn shows(&self, selector: &str, text: &str) {
        eventually(&format!("{selector} shows {text:?}"), || self.text(selector).contains(text).then_some(()));
    }

    #[track_caller]
    pub fn has(&self, selector: &str, count: u64) {
        let found = || self.evaluate(&format!("document.querySelectorAll({selector:?}).length"));
        eventually(&format!("there are {count} of {selector}"), || (found() == count).then_some(()));
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        eventually(&format!("{selector} is clicked"), || {
            let element = self.command("/element", json!({"using": "css selector", "value": selector})).ok()?;
            self.command(&format!("/element/{}/click", element[ELEMENT].as_str()?), json!({})).ok()
        });
    }

    pub fn press(&self, key: &str) {
        let strokes = ["keyDown", "keyUp"].map(|stroke| json!({"type": stroke, "value": key}));
        self.command("/actions", json!({"actions": [{"type": "key", "id": "keys", "actions": strokes}]})).unwrap();
    }

    pub fn confirm(&self) {
        eventually("a question is asked", || self.command("/alert/accept", json!({})).ok());
    }

    pub fn narrow_to(&self, width: u32) {
        let metrics = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.command("/goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": metrics}))
            .unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let page = self.command("/execute/sync", json!({"script": "return document.body.innerText", "args": []}));
            eprintln!("--- the page:\n{page:?}");
        }
        request("DELETE", &self.session, &[], "");
        let _ = kill_process_group(Pid::from_raw(self.driver.id() as i32).unwrap(), Signal::KILL);
    }
}
