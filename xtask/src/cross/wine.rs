//! Building for Windows with MinGW, and running the result under Wine. Nothing of Microsoft's is installed.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Cmd, Shell, cmd};

use crate::oracles::{self, Tool};
use crate::toolchain::Toolchain;
use crate::workspace::target_directory;

pub(super) const TRIPLE: &str = "x86_64-pc-windows-gnu";

const TOOLS: [Tool; 3] = [
    Tool::new("wine", "command -v wine"),
    Tool::new("wine64", "wine --version"),
    Tool::new("gcc-mingw-w64-x86-64-win32", "command -v x86_64-w64-mingw32-gcc"),
];

/// Rust's standard library takes its random numbers from a DLL that Wine 8 lacks.
const RANDOM_NUMBERS: &str = "#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID, ULONG);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE bytes, SIZE_T count) { return SystemFunction036(bytes, count); }
";

/// A Wine prefix of our own in the target directory, whose server runs until this is dropped.
pub(super) struct Wine<'a> {
    sh: &'a Shell,
    rust: &'a Toolchain,
    folder: PathBuf,
}

impl<'a> Wine<'a> {
    pub(super) fn start(sh: &'a Shell, rust: &'a Toolchain) -> Result<Self> {
        oracles::require(sh, &TOOLS)?;
        let wine = Self { sh, rust, folder: sh.create_dir(target_directory(sh)?.join("wine"))? };
        wine.build_startup_objects()?;
        let library =
            sh.create_dir(wine.folder.join("prefix"))?.join("drive_c/windows/system32/bcryptprimitives.dll");
        // A server that a test's program started would keep that program's pipes open.
        cmd!(sh, "wineserver --persistent").envs(wine.variables()).ignore_status().run()?;
        cmd!(sh, "wine wineboot --init").envs(wine.variables()).ignore_stdout().ignore_stderr().run()?;
        cmd!(sh, "x86_64-w64-mingw32-gcc -shared -xc - -ladvapi32 -o {library}")
            .stdin(RANDOM_NUMBERS)
            .run()?;
        Ok(wine)
    }

    pub(super) fn variables(&self) -> [(&'static str, PathBuf); 4] {
        [
            ("WINEPREFIX", self.folder.join("prefix")),
            ("WINEDEBUG", "-all".into()),
            // No downloads, and no debugger, so that a crash ends its process.
            ("WINEDLLOVERRIDES", "mscoree=;mshtml=;winedbg.exe=".into()),
            // Wine takes the encoding of arguments and of file names from it.
            ("LC_ALL", "C.UTF-8".into()),
        ]
    }

    /// conda-forge has no standard library for this target, and `-Zbuild-std` does not make these two files of it.
    fn build_startup_objects(&self) -> Result<()> {
        let (source, folder) = (self.rust.source(self.sh)?, self.sh.create_dir(self.rust.libraries(TRIPLE))?);
        for name in ["rsbegin", "rsend"] {
            let (file, object) =
                (source.join(format!("library/rtstartup/{name}.rs")), folder.join(format!("{name}.o")));
            self.rust
                .rustc(self.sh)
                .args(["--target", TRIPLE, "--emit=obj", "-O", "-Awarnings", "-o"])
                .args([object, file])
                .env("RUSTC_BOOTSTRAP", "1")
                .run()?;
        }
        Ok(())
    }

    /// A Cargo command for Windows, which runs what it builds under Wine.
    pub(super) fn cargo(&self, verb: &str) -> Cmd<'a> {
        self.rust
            .cargo(self.sh)
            .args([verb, "--locked", "--target", TRIPLE, "-Zbuild-std=std,panic_abort"])
            .envs([("RUSTC_BOOTSTRAP", "1"), ("CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER", "wine")])
            .envs(self.variables())
    }

    /// Where `cargo` puts the programs of `profile`.
    pub(super) fn built(&self, profile: &str) -> PathBuf {
        self.rust.builds.join(TRIPLE).join(profile)
    }

    /// Makes a script called `name` that runs `program`, in a folder that it gives.
    pub(super) fn add_stand_in(&self, name: &str, program: &Path) -> Result<PathBuf> {
        let folder = self.sh.create_dir(self.folder.join("programs"))?;
        self.sh.write_file(
            folder.join(name),
            format!("#!/bin/sh\nexec wine '{}' \"$@\"\n", program.display()),
        )?;
        std::fs::set_permissions(folder.join(name), Permissions::from_mode(0o755))?;
        Ok(folder)
    }
}

impl Drop for Wine<'_> {
    fn drop(&mut self) {
        // It ends only the processes of our own prefix.
        let _ = cmd!(self.sh, "wineserver --kill").envs(self.variables()).quiet().run();
    }
}
