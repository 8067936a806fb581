//! Starting a program: what `execve` does, and what the threads of one boot share.

use core::cell::{Cell, RefCell};
use core::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;

use libc::{PROT_NONE, PROT_READ, PROT_WRITE};

use super::console::Console;
use super::debugger::Module;
use super::elf::Elf;
use super::plan::Plan;
use super::processor::{Processor, Registers};
use super::space::{PAGE, Space};
use super::thread;
use super::vdso::Vdso;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Ids, Process, STACK_LIMIT};

/// Linux keeps as much free below a stack.
const STACK_GAP: usize = 1 << 20;

pub struct Image {
    pub plan: Rc<Plan>,
    /// The files whose code it has mapped. They are dropped while that is still there.
    pub modules: RefCell<Vec<Module>>,
    pub space: Space,
    pub stack: Range<usize>,
    /// The heap of `brk`.
    pub heap: Cell<(usize, usize)>,
    /// Where the interpreter lies. Whatever that opens is one of the program's libraries.
    pub loader: Range<usize>,
    pub vdso: Vdso,
    /// What `rdtsc` gave last.
    pub last_count: Cell<u64>,
}

impl Image {
    pub fn boot(process: &Process, plan: &Rc<Plan>) -> Result<()> {
        let processor = Processor::of(&process.host.world).map_err(|refusal| refusal.0)?;
        let space = Space::new(processor, plan.fixed_place())?;
        let reserved = space.find(STACK_GAP + STACK_LIMIT)?;
        let stack = reserved.start + STACK_GAP..reserved.end;
        space.add(reserved.start..stack.start, PROT_NONE)?;
        let for_code = plan.executable.of_kind(libc::PT_GNU_STACK).next().map_or(0, |it| it.access);
        space.add(stack.clone(), PROT_READ | PROT_WRITE | for_code)?;

        let mut modules = Vec::new();
        let mut load = |elf: &Elf, start: usize| {
            elf.load(&space, start)?;
            modules.push(Module::new(elf.path.clone(), start));
            Ok::<_, Errno>(start..start + elf.extent().len())
        };
        let executable = &plan.executable;
        let own = load(
            executable,
            if executable.is_fixed { executable.extent().start } else { space.whole.start },
        )?;
        let load_anywhere = |elf: &Elf| load(elf, space.find(elf.extent().len())?.start);
        let loader = plan.interpreter.as_ref().map(load_anywhere).transpose()?.unwrap_or(0..0);
        let heap = own.end.max(space.whole.start) + PAGE;

        let this = Self {
            plan: plan.clone(),
            modules: RefCell::new(modules),
            vdso: Vdso::new(&space)?,
            space,
            stack,
            heap: Cell::new((heap, heap)),
            loader,
            last_count: Cell::new(0),
        };
        let (bias, mut registers) = (own.start - executable.extent().start, Registers::new());
        let in_loader = |elf: &Elf| this.loader.start - elf.extent().start + elf.entry;
        registers.set(
            libc::REG_RIP,
            plan.interpreter.as_ref().map_or(bias + executable.entry, in_loader),
        );
        registers.set(libc::REG_RSP, this.fill_stack(process, bias));
        Console::open_standard(process)?;
        process.pthread_of_boot().set_name(&plan.name);
        thread::start_first(process, Rc::new(this), registers)
    }

    /// Writes the arguments, the environment and the auxiliary vector. Returns the stack pointer.
    fn fill_stack(&self, process: &Process, bias: usize) -> usize {
        const AT_MINSIGSTKSZ: u64 = 51;
        let (plan, top) = (&*self.plan, Cell::new(self.stack.end - 16));
        let push = |bytes: &[u8]| {
            top.set(top.get() - bytes.len());
            // SAFETY: the stack is mapped, and `Plan::new` has checked that all of this fits.
            unsafe { (top.get() as *mut u8).copy_from(bytes.as_ptr(), bytes.len()) };
            top.get()
        };
        let push_text = |text: &[u8]| (push(&[0]), push(text)).1;
        let name = push_text(plan.executable.path.as_os_str().as_bytes());
        // Programs that set their title rely on this order.
        let [environment, arguments] = [&plan.environment, &plan.arguments].map(|list| {
            let mut places = Vec::from_iter(list.iter().rev().map(|text| push_text(text)));
            places.reverse();
            places
        });
        let mut random = [0; 16];
        process.getrandom(&mut random);
        let ([user, effective_user, _], [group, effective_group, _]) =
            (process.getresid(Ids::User), process.getresid(Ids::Group));
        // SAFETY: no preconditions.
        let real = |kind| (kind, unsafe { libc::getauxval(kind) } as usize);
        let auxiliary = [
            (libc::AT_SYSINFO_EHDR, self.vdso.start()),
            (AT_MINSIGSTKSZ, super::frames::SIZE),
            real(libc::AT_HWCAP),
            real(libc::AT_HWCAP2),
            (libc::AT_PAGESZ, PAGE),
            (libc::AT_CLKTCK, 100),
            (libc::AT_PHDR, bias + plan.executable.headers),
            (libc::AT_PHENT, size_of::<libc::Elf64_Phdr>()),
            (libc::AT_PHNUM, plan.executable.segments.len()),
            (libc::AT_BASE, self.loader.start),
            (libc::AT_ENTRY, bias + plan.executable.entry),
            (libc::AT_UID, user as usize),
            (libc::AT_EUID, effective_user as usize),
            (libc::AT_GID, group as usize),
            (libc::AT_EGID, effective_group as usize),
            (libc::AT_SECURE, 0),
            (libc::AT_RANDOM, push(&random)),
            (libc::AT_EXECFN, name),
            (libc::AT_PLATFORM, push_text(b"x86_64")),
            (crate::sched::sys::guest::CALL as _, 1),
            (libc::AT_NULL, 0),
        ];
        let mut words = [&[arguments.len()], &arguments[..], &[0], &environment, &[0]].concat();
        words.extend(auxiliary.into_iter().flat_map(|(kind, value)| [kind as usize, value]));
        words.resize(words.len().next_multiple_of(2), 0);
        top.set(top.get() & !15);
        push(&Vec::from_iter(words.into_iter().flat_map(usize::to_ne_bytes)))
    }
}
