use std::cell::{Cell, RefCell};

use super::*;

/// Its first page, its number of pages, and its inode.
type Code = (u64, u64, u64);

const A: Code = (2, 4, 1);
const B: Code = (2, 2, 2);
const C: Code = (2, 4, 3);

fn mapping((page, pages, inode): Code) -> CodeMapping<'static> {
    CodeMapping { addresses: page << 12..(page + pages) << 12, offset: 0, inode, path: b"" }
}

/// A look at the list takes from the time 100 to 200, in which `meanwhile` is logged.
struct Kernel<'a> {
    now: Cell<u64>,
    logged: RefCell<Vec<(Code, u64)>>,
    meanwhile: &'a [(Code, u64)],
    listed: &'a [Code],
}

impl Mappings for Kernel<'_> {
    fn now(&self) -> u64 {
        self.now.get()
    }

    fn each_logged(&self, until: u64, mut take: impl FnMut(&CodeMapping<'_>, u64)) -> u64 {
        self.logged.take().into_iter().for_each(|(code, at)| take(&mapping(code), at));
        until
    }

    fn each_listed(&self, take: impl FnMut(CodeMapping<'_>)) {
        self.now.set(200);
        self.logged.borrow_mut().extend(self.meanwhile);
        self.listed.iter().copied().map(mapping).for_each(take);
    }
}

/// What is taken to be in `page`, from each time at which that changes.
fn history(
    page: u64,
    logged: &[(Code, u64)],
    meanwhile: &[(Code, u64)],
    listed: &[Code],
) -> Vec<(Option<Code>, u64)> {
    let kernel = Kernel { now: 100.into(), logged: logged.to_vec().into(), meanwhile, listed };
    let mut modules = Modules::new().ok().unwrap();
    modules.take_in_logged(0, &kernel);
    modules.list_if_affordable(1, &kernel);
    let all = logged.iter().chain(meanwhile).map(|it| it.0).chain(listed.iter().copied());
    let code_of = |module: &mut Module| all.clone().find(|&code| module.has(&mapping(code))).unwrap();
    let mut history: Vec<_> =
        (0..300).map(|at| (modules.module_at(page << 12, at).map(code_of), at)).collect();
    history.dedup_by_key(|it| it.0);
    history
}

#[test]
fn a_log_says_when_listed_modules_came() {
    let (old, new) = ((8, 1, 4), (8, 1, 5));
    let history = |page| history(page, &[(A, 10), (old, 10)], &[(B, 150), (new, 160)], &[B, new]);
    assert_eq!(history(2), [(Some(A), 0), (Some(B), 150)]);
    assert_eq!(history(8), [(Some(old), 0), (Some(new), 160)]);
}

#[test]
fn a_line_of_the_list_may_be_out_of_date() {
    assert_eq!(
        history(2, &[(A, 10)], &[(B, 120), (C, 150)], &[B]),
        [(Some(A), 0), (Some(B), 120), (Some(C), 150)]
    );
}

#[test]
fn without_a_log_neither_module_is_certain_between_two_readings_of_the_list() {
    assert_eq!(history(2, &[(A, 10)], &[], &[B]), [(None, 0), (Some(B), 200)]);
}

#[test]
fn a_log_that_comes_late_fills_in_the_past() {
    assert_eq!(
        history(2, &[(A, 10), (A, 30), (B, 20)], &[], &[]),
        [(Some(A), 0), (Some(B), 20), (Some(A), 30)]
    );
    assert_eq!(
        history(2, &[(A, 10), (C, 30), (B, 20)], &[], &[]),
        [(Some(A), 0), (Some(B), 20), (Some(C), 30)]
    );
}

#[test]
fn a_module_does_not_inherit_the_past_of_its_addresses() {
    let (beside, generated) = ((4, 2, 4), (1, 1, 0));
    assert_eq!(history(4, &[(A, 10), (B, 20), (beside, 30)], &[], &[]), [(Some(A), 0), (Some(beside), 20)]);
    let grows = [(generated, 5), (A, 10), ((2, 1, 0), 20)];
    assert_eq!(history(2, &grows, &[], &[]), [(Some(A), 0), (Some(generated), 20)]);
}
