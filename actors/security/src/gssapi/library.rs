//! The few functions of MIT's GSSAPI library (RFC 2744) that Howdah calls. It is loaded at the first use.

#![expect(unsafe_code, reason = "it calls a C library")]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use crate::Denied;

const FILE: &str = if cfg!(target_os = "macos") { "libgssapi_krb5.dylib" } else { "libgssapi_krb5.so.2" };
const KERBEROS_MECHANISM: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
/// As Windows spells it.
const OLD_KERBEROS_MECHANISM: &[u8] = b"\x2a\x86\x48\x82\xf7\x12\x01\x02\x02";
const PRINCIPAL_NAME_TYPE: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";
const CONTINUE_NEEDED: u32 = 1;
/// Mutual authentication, no repeats, in order, privacy and integrity.
const WANTED_FLAGS: u32 = 2 | 4 | 8 | 16 | 32;
const ANONYMOUS_FLAG: u32 = 64;
const INITIATE: c_int = 1;
const ACCEPT: c_int = 2;

type Handle = *mut c_void;

#[repr(C)]
struct Buffer {
    length: usize,
    bytes: *const u8,
}

#[repr(C)]
struct Oid {
    length: u32,
    bytes: *const u8,
}

#[repr(C)]
struct Store {
    count: u32,
    entries: *const [*const c_char; 2],
}

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)+) => {
        /// Each takes the place for a minor status first, and gives the major one.
        struct Library {
            $($name: unsafe extern "C" fn(*mut u32, $($argument),*) -> u32,)+
            _loaded: libloading::Library,
        }

        // SAFETY: the library has no initialiser with preconditions, the types are the RFC's, and it is never unloaded.
        static LIBRARY: LazyLock<Result<Library, libloading::Error>> = LazyLock::new(|| unsafe {
            let loaded = libloading::Library::new(FILE)?;
            Ok(Library { $($name: *loaded.get(stringify!($name))?,)+ _loaded: loaded })
        });
    };
}

functions! {
    gss_import_name(*const Buffer, *const Oid, *mut Handle);
    gss_display_name(Handle, *mut Buffer, *mut *const Oid);
    gss_release_name(*mut Handle);
    gss_acquire_cred_from(Handle, u32, Handle, c_int, *const Store, *mut Handle, *mut Handle, *mut u32);
    gss_inquire_cred(Handle, *mut Handle, *mut u32, *mut c_int, *mut Handle);
    gss_release_cred(*mut Handle);
    gss_init_sec_context(
        Handle, *mut Handle, Handle, *const Oid, u32, u32, Handle, *const Buffer, *mut *const Oid, *mut Buffer, *mut u32,
        *mut u32
    );
    gss_accept_sec_context(
        *mut Handle, Handle, *const Buffer, Handle, *mut Handle, *mut *const Oid, *mut Buffer, *mut u32, *mut u32,
        *mut Handle
    );
    gss_inquire_context(Handle, *mut Handle, *mut Handle, *mut u32, *mut *const Oid, *mut u32, *mut c_int, *mut c_int);
    gss_delete_sec_context(*mut Handle, *mut Buffer);
    gss_wrap(Handle, c_int, u32, *const Buffer, *mut c_int, *mut Buffer);
    gss_unwrap(Handle, *const Buffer, *mut Buffer, *mut c_int, *mut u32);
    gss_release_buffer(*mut Buffer);
    gss_display_status(u32, c_int, *const Oid, *mut u32, *mut Buffer);
}

fn library() -> Result<&'static Library, Denied> {
    LIBRARY.as_ref().map_err(|error| {
        Denied(format!("Kerberos needs MIT's {FILE}: install libgssapi-krb5-2, or on Red Hat krb5-libs ({error})"))
    })
}

impl Buffer {
    const EMPTY: Self = Self { length: 0, bytes: null() };

    fn lending(bytes: &[u8]) -> Self {
        Self { length: bytes.len(), bytes: bytes.as_ptr() }
    }
}

impl Oid {
    fn of(bytes: &'static [u8]) -> Self {
        Self { length: bytes.len() as u32, bytes: bytes.as_ptr() }
    }
}

// In all that follows, each pointer that is passed is null where the RFC allows that, or leads to a value that outlives
// the call. Each handle comes from the library, has one owner, and is released once.
impl Library {
    /// Gives the major status, and what the call has put into the buffer.
    fn call(&self, function: impl FnOnce(*mut u32, *mut Buffer) -> u32) -> Result<(u32, Vec<u8>), Denied> {
        let (mut minor, mut output) = (0, Buffer::EMPTY);
        let (major, bytes) = (function(&raw mut minor, &raw mut output), self.take(output));
        if major <= CONTINUE_NEEDED {
            return Ok((major, bytes));
        }
        let ((status, kind), mut text) = (if minor == 0 { (major, 1) } else { (minor, 2) }, Buffer::EMPTY);
        // SAFETY: as above.
        unsafe { (self.gss_display_status)(&mut 0, status, kind, null(), &mut 0, &raw mut text) };
        Err(Denied(format!("Kerberos: {}", String::from_utf8_lossy(&self.take(text)))))
    }

    fn take(&self, mut buffer: Buffer) -> Vec<u8> {
        if buffer.bytes.is_null() {
            return Vec::new();
        }
        // SAFETY: the library has allocated and filled it.
        unsafe {
            let bytes = std::slice::from_raw_parts(buffer.bytes, buffer.length).to_vec();
            (self.gss_release_buffer)(&mut 0, &raw mut buffer);
            bytes
        }
    }

    fn import(&self, principal: Option<&str>) -> Result<Owned, Denied> {
        let mut name = Owned::empty(self.gss_release_name);
        if let Some(text) = principal.map(|it| Buffer::lending(it.as_bytes())) {
            let kind = Oid::of(PRINCIPAL_NAME_TYPE);
            // SAFETY: as above.
            self.call(|minor, _| unsafe { (self.gss_import_name)(minor, &text, &kind, &raw mut name.handle) })?;
        }
        Ok(name)
    }

    fn display(&self, name: &Owned) -> Result<String, Denied> {
        // SAFETY: as above.
        let (_, text) =
            self.call(|minor, text| unsafe { (self.gss_display_name)(minor, name.handle, text, null_mut()) })?;
        String::from_utf8(text).map_err(|_| "the principal is not UTF-8".into())
    }

    fn acquire(&self, principal: Option<&str>, usage: c_int, store: &[[&CStr; 2]]) -> Result<Owned, Denied> {
        let (name, mut keys) = (self.import(principal)?, Owned::empty(self.gss_release_cred));
        let entries = Vec::from_iter(store.iter().map(|entry| entry.map(CStr::as_ptr)));
        let (store, acquire) =
            (Store { count: entries.len() as u32, entries: entries.as_ptr() }, self.gss_acquire_cred_from);
        // SAFETY: as above.
        self.call(|minor, _| unsafe {
            acquire(
                minor,
                name.handle,
                u32::MAX,
                null_mut(),
                usage,
                &store,
                &raw mut keys.handle,
                null_mut(),
                null_mut(),
            )
        })?;
        Ok(keys)
    }
}

/// A name, or credentials.
struct Owned {
    handle: Handle,
    release: unsafe extern "C" fn(*mut u32, *mut Handle) -> u32,
}

impl Owned {
    fn empty(release: unsafe extern "C" fn(*mut u32, *mut Handle) -> u32) -> Self {
        Self { handle: null_mut(), release }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: as above.
            unsafe { (self.release)(&mut 0, &raw mut self.handle) };
        }
    }
}

/// Whose tickets `kinit` has left.
pub fn default_principal() -> Result<String, Denied> {
    let library = library()?;
    let (mut name, inquire) = (library.import(None)?, library.gss_inquire_cred);
    // SAFETY: as above.
    library.call(|minor, _| unsafe {
        inquire(minor, null_mut(), &raw mut name.handle, null_mut(), null_mut(), null_mut())
    })?;
    library.display(&name)
}

fn file_name(path: &Path) -> Result<CString, Denied> {
    CString::new([b"FILE:", path.as_os_str().as_bytes()].concat()).map_err(|_| "a keytab's path has a zero byte".into())
}

/// One end of a Kerberos session. Making it and stepping it may wait for a disk or the KDC.
pub struct Context {
    library: &'static Library,
    handle: Handle,
    keys: Owned,
    /// The server's name, or on a server the client's, once that is known.
    peer: Owned,
    pub is_complete: bool,
}

// SAFETY: MIT's handles may be used from any thread, one at a time, and every use takes `&mut self`.
unsafe impl Send for Context {}

impl Context {
    /// With the tickets of `kinit`, or else as a principal with a keytab, from which the library gets and renews them.
    pub fn client(server: &str, own: Option<(&str, &Path)>) -> Result<Self, Denied> {
        let library = library()?;
        let keys = match own {
            None => Owned::empty(library.gss_release_cred),
            Some((principal, keytab)) => {
                let cache = CString::new(format!("MEMORY:{principal}")).unwrap_or_default();
                let store = [[c"client_keytab", &*file_name(keytab)?], [c"ccache", &*cache]];
                library.acquire(Some(principal), INITIATE, &store)?
            }
        };
        Ok(Self { library, handle: null_mut(), keys, peer: library.import(Some(server))?, is_complete: false })
    }

    /// Takes tickets for any principal of the keytab.
    pub fn server(keytab: &Path) -> Result<Self, Denied> {
        let library = library()?;
        let keys = library.acquire(None, ACCEPT, &[[c"keytab", &file_name(keytab)?]])?;
        Ok(Self { library, handle: null_mut(), keys, peer: library.import(None)?, is_complete: false })
    }

    /// The client's next token. The first follows none.
    pub fn initiate(&mut self, token: &[u8]) -> Result<Vec<u8>, Denied> {
        let (handle, keys, server) = (&raw mut self.handle, self.keys.handle, self.peer.handle);
        let (input, kind, initiate) =
            (Buffer::lending(token), Oid::of(KERBEROS_MECHANISM), self.library.gss_init_sec_context);
        // SAFETY: as above.
        let (status, output) = self.library.call(|minor, output| unsafe {
            initiate(
                minor,
                keys,
                handle,
                server,
                &kind,
                WANTED_FLAGS,
                0,
                null_mut(),
                &input,
                null_mut(),
                output,
                null_mut(),
                null_mut(),
            )
        })?;
        self.is_complete = status != CONTINUE_NEEDED;
        Ok(output)
    }

    /// Takes a client's ticket, bare or inside SPNEGO. Gives its principal, and the answer, which may be empty.
    pub fn accept(&mut self, token: &[u8]) -> Result<(String, Vec<u8>), Denied> {
        let (handle, keys, client) = (&raw mut self.handle, self.keys.handle, &raw mut self.peer.handle);
        let (library, input, mut kind, mut flags) = (self.library, Buffer::lending(token), null::<Oid>(), 0);
        // SAFETY: as above.
        let (status, answer) = library.call(|minor, output| unsafe {
            let accept = library.gss_accept_sec_context;
            accept(
                minor,
                handle,
                keys,
                &input,
                null_mut(),
                client,
                &raw mut kind,
                output,
                &raw mut flags,
                null_mut(),
                null_mut(),
            )
        })?;
        // SAFETY: the library gives null, or an identifier in its own static memory.
        let kind = unsafe { kind.as_ref().map(|it| std::slice::from_raw_parts(it.bytes, it.length as usize)) };
        // SPNEGO could lead to another mechanism that is installed, such as NTLM.
        let is_kerberos = matches!(kind, Some(KERBEROS_MECHANISM | OLD_KERBEROS_MECHANISM));
        if status == CONTINUE_NEEDED || !is_kerberos || flags & ANONYMOUS_FLAG != 0 {
            return Err("the first token has no Kerberos ticket of a named principal".into());
        }
        self.is_complete = true;
        Ok((library.display(&self.peer)?, answer))
    }

    /// The server's principal, as the ticket names it.
    pub fn target(&mut self) -> Result<String, Denied> {
        let (mut name, inquire) = (self.library.import(None)?, self.library.gss_inquire_context);
        // SAFETY: as above.
        self.library.call(|minor, _| unsafe {
            inquire(
                minor,
                self.handle,
                null_mut(),
                &raw mut name.handle,
                null_mut(),
                null_mut(),
                null_mut(),
                null_mut(),
                null_mut(),
            )
        })?;
        self.library.display(&name)
    }

    pub fn wrap(&mut self, message: &[u8], encrypts: bool) -> Result<Vec<u8>, Denied> {
        let (input, wrap, mut is_encrypted) = (Buffer::lending(message), self.library.gss_wrap, 0);
        // SAFETY: as above.
        let (_, wrapped) = self.library.call(|minor, output| unsafe {
            wrap(minor, self.handle, encrypts.into(), 0, &input, &raw mut is_encrypted, output)
        })?;
        (is_encrypted != 0 || !encrypts).then_some(wrapped).ok_or_else(|| "Kerberos cannot encrypt here".into())
    }

    /// Refuses a message that comes twice, or out of its order.
    pub fn unwrap(&mut self, wrapped: &[u8], must_be_encrypted: bool) -> Result<Vec<u8>, Denied> {
        let (input, unwrap, mut is_encrypted) = (Buffer::lending(wrapped), self.library.gss_unwrap, 0);
        // SAFETY: as above.
        let (_, message) = self.library.call(|minor, output| unsafe {
            unwrap(minor, self.handle, &input, output, &raw mut is_encrypted, null_mut())
        })?;
        (is_encrypted != 0 || !must_be_encrypted).then_some(message).ok_or_else(|| "a message is not encrypted".into())
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: as above.
            unsafe { (self.library.gss_delete_sec_context)(&mut 0, &raw mut self.handle, null_mut()) };
        }
    }
}
