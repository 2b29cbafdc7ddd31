use flightline::traced;

#[traced]
const fn constant() {}

#[traced]
struct Unit;

#[traced(name = "unit")]
impl Unit {}

#[traced(args(x))]
mod module {}

#[traced]
impl Unit {
    #[traced]
    const fn named_inside() {}
}

trait Declared {
    #[traced]
    fn without_body();
}

#[traced]
#[unsafe(naked)]
extern "C" fn naked() {
    core::arch::naked_asm!("ret")
}

fn main() {}
