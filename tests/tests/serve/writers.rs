//! Files that are written in place, slowly.

use std::{fs::File, io::Write};

use tollgate_tests::{
    cli,
    documents::{Policy, yaml},
    load::Load,
    review::Review,
    server::Server,
    wait,
};

fn text(name: &str, says: &str) -> String {
    yaml(&[Policy::denying(name, says)])
}

/// Serves `a` and `z` from `policies.yaml`, under a load that `z` must always deny.
fn start() -> (Server, Load) {
    let serve = cli::serve().arg(".");
    serve.work.write("policies.yaml", text("a", "old") + &text("z", "old"));
    let server = Server::start(serve);
    let client = server.client.clone();
    let call =
        move || client.try_admit("/validate/z", &Review::pod()).map(|it| it.assert_denied("z: "));
    (server, Load::start(1, call))
}

/// Returns once the server has read every file again.
fn wait_for_a_reload(server: &Server) {
    server.work.write("other.yaml", text("other", ""));
    wait::until("it has reloaded", || !server.policy("other").is_null());
}

fn wait_until_new(server: &Server) {
    wait::until("both are new", || {
        ["/validate/a", "/validate/z"]
            .iter()
            .all(|path| server.admit(path, &Review::pod()).message.contains("new"))
    });
}

#[test]
fn nothing_of_a_file_applies_until_its_writer_has_closed_it() {
    let (server, load) = start();
    let mut file = File::create(server.work.join("policies.yaml")).unwrap();
    file.write_all(text("a", "new").as_bytes()).unwrap();
    wait_for_a_reload(&server);
    server.admit("/validate/a", &Review::pod()).assert_denied("old");
    file.write_all(text("z", "new").as_bytes()).unwrap();
    drop(file);
    wait_until_new(&server);
    load.finish();
}

#[test]
fn a_removal_waits_for_a_writer_that_appends_in_several_goes() {
    let (server, load) = start();
    let path = server.work.join("policies.yaml");
    std::fs::write(&path, text("a", "new")).unwrap();
    wait_for_a_reload(&server);
    let mut file = File::options().append(true).open(&path).unwrap();
    file.write_all(text("z", "new").as_bytes()).unwrap();
    drop(file);
    wait_until_new(&server);
    load.finish();

    std::fs::write(&path, text("a", "new")).unwrap();
    wait::until("the removal goes through", || server.policy("z").is_null());
}
