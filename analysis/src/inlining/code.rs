//! Finds the real calls in a function's x86-64 or AArch64 instructions.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use object::{Architecture, Object, ObjectKind, ObjectSection, ObjectSymbol, ObjectSymbolTable, SectionKind};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::symbols::elf;

/// How an instruction refers to a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reference {
    /// It calls, or jumps to, the function at this address.
    Call(u64),
    /// It takes the address of a function, and is not seen to call it.
    Address(u64),
    /// It calls through a pointer whose value the code does not show.
    PointerCall,
}

/// What matters of one instruction, on either machine.
enum Step {
    Call(u64),
    CallSlot(u64),
    CallRegister(usize),
    CallPointer,
    LoadAddress(usize, u64),
    LoadSlot(usize, u64),
    Overwrite(usize),
}

/// The address given to a function of another library.
const IMPORTED: u64 = 0;

pub(super) struct Code<'data> {
    architecture: Architecture,
    position_independent: bool,
    sections: Vec<(u64, &'data [u8])>,
    /// The global offset table: the address that each slot will hold.
    slots: FxHashMap<u64, u64>,
    entry_points: FxHashSet<u64>,
    /// The functions that data points to, as virtual tables do.
    pub(super) pointed_to: FxHashSet<u64>,
}

impl<'data> Code<'data> {
    /// `None` for another machine, or for a debug file that holds no code.
    pub(super) fn new(file: &object::File<'data>, entry_points: FxHashSet<u64>) -> Option<Self> {
        let architecture = file.architecture();
        let sections: Vec<_> = (file.sections().filter(|section| section.kind() == SectionKind::Text))
            .filter_map(|section| Some((section.address(), section.data().ok()?)))
            .collect();
        let is_known = matches!(architecture, Architecture::X86_64 | Architecture::Aarch64);
        if !is_known || !file.is_little_endian() || sections.iter().all(|(_, bytes)| bytes.is_empty()) {
            return None;
        }
        let position_independent = file.kind() == ObjectKind::Dynamic;
        let relocated: FxHashMap<u64, u64> = (file.dynamic_relocations().into_iter().flatten())
            .map(|(at, relocation)| (at, relocation_target(file, &relocation).unwrap_or(IMPORTED)))
            .collect();
        let (mut slots, mut pointed_to) = (FxHashMap::default(), FxHashSet::default());
        for section in file.sections() {
            let is_written = section.kind() == SectionKind::Data;
            if !is_written && (position_independent || section.kind() != SectionKind::ReadOnlyData) {
                continue;
            }
            let is_table = section.name().is_ok_and(|name| name.starts_with(".got"));
            for (index, word) in section.data().unwrap_or_default().as_chunks().0.iter().enumerate() {
                let at = section.address().wrapping_add(8 * index as u64);
                let value = relocated.get(&at).copied().unwrap_or(u64::from_le_bytes(*word));
                if is_table {
                    slots.insert(at, value);
                } else if entry_points.contains(&value) {
                    pointed_to.insert(value);
                }
            }
        }
        Some(Self { architecture, position_independent, sections, slots, entry_points, pointed_to })
    }

    /// The references of the instructions from `start` to `end`, each with its instruction's address.
    pub(super) fn references(&self, start: u64, end: u64) -> Vec<(u64, Reference)> {
        let bytes = self.sections.iter().find_map(|&(base, bytes)| {
            bytes.get(start.checked_sub(base)? as usize..end.checked_sub(base)? as usize)
        });
        let steps = match self.architecture == Architecture::Aarch64 {
            true => aarch64_steps(bytes.unwrap_or_default(), start),
            false => x86_steps(bytes.unwrap_or_default(), start, self.position_independent),
        };

        let is_own = |address: &u64| self.entry_points.contains(address);
        let call =
            |callee: Option<&u64>| Some(callee.copied().map_or(Reference::PointerCall, Reference::Call));
        let mut references = Vec::new();
        // Compilers keep a callee's address in a register across a loop. Such a load is part of the call.
        let mut held: FxHashMap<usize, Option<u64>> = FxHashMap::default();
        for (at, step) in steps {
            let mut load = |register, function: Option<u64>| {
                held.insert(register, function);
                function.map(Reference::Address)
            };
            let reference = match step {
                Step::Call(target) => Some(Reference::Call(target)),
                Step::CallSlot(slot) => call(self.slots.get(&slot)),
                Step::CallRegister(register) => call(held.get(&register).and_then(Option::as_ref)),
                Step::CallPointer => Some(Reference::PointerCall),
                Step::LoadAddress(register, address) => load(register, Some(address).filter(is_own)),
                Step::LoadSlot(register, slot) => {
                    load(register, self.slots.get(&slot).copied().filter(|to| *to == IMPORTED || is_own(to)))
                }
                Step::Overwrite(register) => load(register, None),
            };
            references.extend(reference.map(|reference| (at, reference)));
        }
        let called: FxHashSet<u64> = (references.iter())
            .filter_map(|&(_, reference)| if let Reference::Call(to) = reference { Some(to) } else { None })
            .collect();
        references.retain(|&(_, reference)| match reference {
            Reference::Call(target) => self.entry_points.contains(&target),
            Reference::Address(target) => target != IMPORTED && !called.contains(&target),
            Reference::PointerCall => true,
        });
        references
    }
}

fn relocation_target(file: &object::File<'_>, relocation: &object::Relocation) -> Option<u64> {
    let object::RelocationTarget::Symbol(index) = relocation.target() else {
        return elf::relative_target(relocation);
    };
    Some(file.dynamic_symbol_table()?.symbol_by_index(index).ok()?.address())
}

fn x86_steps(bytes: &[u8], start: u64, position_independent: bool) -> Vec<(u64, Step)> {
    let mut steps = Vec::new();
    let mut previous = Mnemonic::INVALID;
    for instruction in Decoder::with_ip(64, bytes, start, DecoderOptions::NONE) {
        // A switch adds an offset to its table's address, or indexes the table, and jumps.
        let is_switch = instruction.mnemonic() == Mnemonic::Jmp
            && (previous == Mnemonic::Add && instruction.op0_kind() == OpKind::Register
                || instruction.memory_index() != Register::None);
        let step = x86_step(&instruction, start, position_independent).filter(|_| !is_switch);
        steps.extend(step.map(|step| (instruction.ip(), step)));
        previous = if instruction.op0_register() == Register::RSP {
            Mnemonic::INVALID
        } else {
            instruction.mnemonic()
        };
    }
    steps
}

fn x86_step(instruction: &Instruction, start: u64, position_independent: bool) -> Option<Step> {
    let slot = (instruction.memory_base() == Register::RIP).then(|| instruction.memory_displacement64());
    let register = x86_register(instruction.op0_register());
    let is_call = instruction.mnemonic() == Mnemonic::Call;
    Some(match (instruction.mnemonic(), instruction.op0_kind()) {
        // A jump to the function's own start is a loop.
        (_, OpKind::NearBranch64) if !is_call && instruction.near_branch64() == start => return None,
        (_, OpKind::NearBranch64) => Step::Call(instruction.near_branch64()),
        (Mnemonic::Call | Mnemonic::Jmp, OpKind::Register) => Step::CallRegister(register?),
        (Mnemonic::Call | Mnemonic::Jmp, _) => slot.map_or(Step::CallPointer, Step::CallSlot),
        (Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Push, _) => return None,
        (Mnemonic::Lea, _) if slot.is_some() => Step::LoadAddress(register?, slot?),
        (Mnemonic::Mov, _) if slot.is_some() => Step::LoadSlot(register?, slot?),
        (Mnemonic::Mov, _) if !position_independent && instruction.try_immediate(1).is_ok() => {
            Step::LoadAddress(register.unwrap_or(usize::MAX), instruction.immediate(1))
        }
        _ => Step::Overwrite(register?),
    })
}

/// One number for a general register's 32-bit and 64-bit names.
fn x86_register(register: Register) -> Option<usize> {
    let number = (register as usize).checked_sub(Register::EAX as usize)?;
    (register <= Register::R15).then_some(number % 16)
}

/// Encodings are from the Arm Architecture Reference Manual, "A64 Instruction Set Encoding".
fn aarch64_steps(bytes: &[u8], start: u64) -> Vec<(u64, Step)> {
    let mut steps = Vec::new();
    let mut pages = [None; 32];
    let mut follows_add = false;
    for (index, word) in bytes.as_chunks().0.iter().enumerate() {
        let (at, word) = (start.wrapping_add(4 * index as u64), u32::from_le_bytes(*word));
        let (target, base) = (word as usize & 31, word as usize >> 5 & 31);
        let offset = u64::from(word >> 10 & 0xfff);
        let signed = |value: u32, bits: u32| i64::from((value << (32 - bits)) as i32 >> (32 - bits));
        let branch = at.wrapping_add_signed(4 * signed(word, 26));
        let relative = signed((word >> 5) << 2 | word >> 29 & 3, 21);
        let page: Option<u64> = pages[base];
        let step = match (word, page) {
            _ if word >> 26 == 0b100101 || word >> 26 == 0b000101 && branch != start => {
                Some(Step::Call(branch))
            }
            _ if word & 0xffff_fc1f == 0xd63f_0000 => Some(Step::CallRegister(base)),
            _ if word & 0xffff_fc1f == 0xd61f_0000 => (!follows_add).then_some(Step::CallRegister(base)),
            _ if word & 0x9f00_0000 == 0x1000_0000 => {
                Some(Step::LoadAddress(target, at.wrapping_add_signed(relative)))
            }
            (_, Some(page)) if word >> 22 == 0x244 => {
                Some(Step::LoadAddress(target, page.wrapping_add(offset)))
            }
            (_, Some(page)) if word >> 22 == 0x3e5 => {
                Some(Step::LoadSlot(target, page.wrapping_add(8 * offset)))
            }
            // Other branches, and stores, write no register.
            _ if word >> 26 & 7 == 0b101 || word & 0x0a40_0000 == 0x0800_0000 => None,
            _ => Some(Step::Overwrite(target)),
        };
        if matches!(step, Some(Step::LoadAddress(..) | Step::LoadSlot(..) | Step::Overwrite(_))) {
            let is_page = word & 0x9f00_0000 == 0x9000_0000;
            pages[target] = is_page.then(|| (at & !0xfff).wrapping_add_signed(relative << 12));
        }
        follows_add = word >> 24 == 0x8b;
        steps.extend(step.map(|step| (at, step)));
    }
    steps
}

#[cfg(test)]
mod tests {
    use super::Reference::{Address, Call, PointerCall};
    use super::*;

    /// The function is at 0x1000. Others are at 0x2000, 0x2010 and 0x2020, and slot 0x3008 holds the last.
    fn references(architecture: Architecture, bytes: &[u8]) -> Vec<Reference> {
        let code = Code {
            architecture,
            position_independent: true,
            sections: vec![(0x1000, bytes)],
            slots: [(0x3008, 0x2020)].into_iter().collect(),
            entry_points: [0x1000, 0x2000, 0x2010, 0x2020].into_iter().collect(),
            pointed_to: FxHashSet::default(),
        };
        code.references(0x1000, 0x1000 + bytes.len() as u64).into_iter().map(|(_, found)| found).collect()
    }

    const EXPECTED: [Reference; 5] = [Call(0x2000), Address(0x2010), Call(0x2020), PointerCall, Call(0x2000)];

    #[test]
    fn x86_calls_are_told_from_addresses_loops_and_switches() {
        let instructions: [&[u8]; 11] = [
            &[0xe8, 0xfb, 0x0f, 0, 0],             // call 0x2000
            &[0x48, 0x8d, 0x3d, 0x04, 0x10, 0, 0], // lea rdi, [0x2010]
            &[0x48, 0x8b, 0x1d, 0xf5, 0x1f, 0, 0], // mov rbx, [0x3008]
            &[0xff, 0xd3],                         // call rbx
            &[0x89, 0xc3],                         // mov ebx, eax
            &[0xff, 0xd3],                         // call rbx
            &[0x48, 0x01, 0xc8],                   // add rax, rcx
            &[0xff, 0xe0],                         // jmp rax
            &[0xeb, 0xe0],                         // jmp 0x1000
            &[0x90],                               // nop
            &[0xe9, 0xda, 0x0f, 0, 0],             // jmp 0x2000
        ];
        assert_eq!(references(Architecture::X86_64, &instructions.concat()), EXPECTED);
    }

    #[test]
    fn aarch64_calls_are_told_from_addresses_loops_and_switches() {
        let instructions = [
            0x9400_0400, // bl 0x2000
            0xb000_0000, // adrp x0, 0x2000
            0x9100_4000, // add x0, x0, 0x10
            0xd000_0013, // adrp x19, 0x3000
            0xf940_0673, // ldr x19, [x19, 8]
            0xd63f_0260, // blr x19
            0xaa00_03f3, // mov x19, x0
            0xd63f_0260, // blr x19
            0x8b0a_0929, // add x9, x9, x10, lsl 2
            0xd61f_0120, // br x9
            0x17ff_fff6, // b 0x1000
            0x1400_03f5, // b 0x2000
        ];
        assert_eq!(references(Architecture::Aarch64, &instructions.map(u32::to_le_bytes).concat()), EXPECTED);
    }
}
