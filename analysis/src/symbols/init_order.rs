//! The order in which glibc runs the constructors of a program's libraries.
//!
//! Libraries are indexes, in the breadth-first order in which they were loaded. `needs` lists, for each, those that
//! it names itself. Both orders put a library after all that it needs, but they break ties differently.

/// Since glibc 2.35: depth first, starting from the library that was loaded last.
pub(super) fn depth_first(needs: &[Vec<usize>]) -> Vec<usize> {
    fn visit(library: usize, needs: &[Vec<usize>], seen: &mut [bool], order: &mut Vec<usize>) {
        if !std::mem::replace(&mut seen[library], true) {
            needs[library].iter().for_each(|&needed| visit(needed, needs, seen, order));
            order.push(library);
        }
    }
    let (mut seen, mut order) = (vec![false; needs.len()], Vec::new());
    (0..needs.len()).rev().for_each(|library| visit(library, needs, &mut seen, &mut order));
    order
}

/// Before that: each library is moved behind the last that needs it, and the list is run from its end. `None` if the
/// list does not settle, as when libraries need each other.
pub(super) fn by_moving(needs: &[Vec<usize>]) -> Option<Vec<usize>> {
    let mut list: Vec<usize> = (0..needs.len()).collect();
    for at in 0..list.len() {
        let mut moves_left = 2 * list.len();
        while let Some(last) = (at + 1..list.len()).rfind(|&later| needs[list[later]].contains(&list[at])) {
            moves_left = moves_left.checked_sub(1)?;
            list[at..=last].rotate_left(1);
        }
    }
    list.reverse();
    Some(list)
}
