//! A small interpreter whose trace shows guest and host calls in one stack.
//!
//! ```sh
//! FLIGHTLINE=1 FLIGHTLINE_OUTPUT=guest.xray cargo run --example interpreter
//! flightline tree guest.xray
//! flightline callers --of fib guest.xray
//! ```

use std::collections::HashMap;

use flightline::{Function, Site, annotate, traced};

const FILE: &str = "squares.guest";

/// One function of `n` a line: its name, `=`, and its body with each operator before its operands.
const PROGRAM: &str = "\
fib    = if < n 2 n + fib - n 1 fib - n 2
square = * n n
main   = print square fib n";

enum Expression {
    Number(i64),
    Parameter,
    Binary(fn(i64, i64) -> i64, Box<[Expression; 2]>),
    If(Box<[Expression; 3]>),
    Print(Box<Expression>),
    Call { name: &'static str, site: Site, argument: Box<Expression> },
}

struct Definition {
    /// Registered once, when the guest's function is loaded. Entering it then costs what a Rust call does.
    handle: Function,
    body: Expression,
}

struct Interpreter(HashMap<&'static str, Definition>);

#[traced]
impl Interpreter {
    fn load(program: &'static str) -> Self {
        let define = |(text, line): (&'static str, u32)| {
            let (name, body) = text.split_once('=').expect("a definition has `=`");
            let body = parse(&mut body.split_whitespace(), line);
            (name.trim(), Definition { handle: Function::register(name.trim(), FILE, line), body })
        };
        Self(program.lines().zip(1..).map(define).collect())
    }

    fn run(&self, n: i64) -> i64 {
        let main = &self.0["main"];
        let _call = main.handle.enter();
        self.evaluate(&main.body, n)
    }

    /// Left out, so that one guest call stands directly inside another.
    #[traced(skip)]
    fn evaluate(&self, expression: &Expression, n: i64) -> i64 {
        let evaluate = |operand| self.evaluate(operand, n);
        match expression {
            Expression::Number(number) => *number,
            Expression::Parameter => n,
            Expression::Binary(operator, operands) => {
                operator(evaluate(&operands[0]), evaluate(&operands[1]))
            }
            Expression::If(parts) => evaluate(&parts[if evaluate(&parts[0]) != 0 { 1 } else { 2 }]),
            Expression::Print(operand) => print(evaluate(operand)),
            Expression::Call { name, site, argument } => {
                let (callee, argument) = (&self.0[name], evaluate(argument));
                let _call = callee.handle.enter_from(*site);
                annotate("n", argument);
                self.evaluate(&callee.body, argument)
            }
        }
    }
}

/// A function of the host's that the guest calls.
#[traced(args(value))]
fn print(value: i64) -> i64 {
    println!("{value}");
    value
}

fn parse(words: &mut impl Iterator<Item = &'static str>, line: u32) -> Expression {
    let word = words.next().expect("an operand is missing");
    let mut operand = || parse(words, line);
    let mut binary = |operator| Expression::Binary(operator, Box::new([operand(), operand()]));
    match word {
        "+" => binary(|a, b| a + b),
        "-" => binary(|a, b| a - b),
        "*" => binary(|a, b| a * b),
        "<" => binary(|a, b| i64::from(a < b)),
        "if" => Expression::If(Box::new([operand(), operand(), operand()])),
        "print" => Expression::Print(Box::new(operand())),
        "n" => Expression::Parameter,
        name => match name.parse() {
            Ok(number) => Expression::Number(number),
            Err(_) => {
                Expression::Call { name, site: Site::register(FILE, line), argument: Box::new(operand()) }
            }
        },
    }
}

fn main() {
    let n = std::env::args().nth(1).map_or(10, |text| text.parse().expect("the argument is a number"));
    Interpreter::load(PROGRAM).run(n);
}
