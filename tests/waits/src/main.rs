//! The programs that the tests record, one for each first argument.

mod flows;
mod service;
mod wakers;

fn main() {
    let scene = std::env::args().nth(1).unwrap();
    match scene.split_once(':').unwrap() {
        ("service", cause) => service::on_tokio(cause),
        ("smol", "mutex") => service::on_smol(),
        ("flows", scene) => flows::run(scene),
        ("wakers", scene) => wakers::run(scene),
        _ => panic!("no such scene: {scene}"),
    }
}
