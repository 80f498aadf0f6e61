// The code that the target runs. It needs no tracer to finish, so our death cannot strand a thread.
//
// A thread taken at a safe point saves all its state, starts the loader thread, restores its state
// and goes back. Only the loader thread calls dlopen, which may wait for the program's locks.
// The layout at gputap_stub_slots is `Slots` in stub.cpp.
.intel_syntax noprefix
.section .rodata

.set SYS_poll, 7
.set SYS_mmap, 9
.set SYS_rt_sigprocmask, 14
.set LOADER_STACK, 0x800000
.set SCRATCH, LOADER_STACK + 0x20000    // our own stack lies below this, and saved state above
.set AREA, SCRATCH + 0x4000
.set ERRNO_ADDRESS, 0x3000
.set ERRNO_VALUE, 0x3008
.set THREAD, 0x3010
.set ATTRIBUTES, 0x3040
.set VECTOR_STATE, 0x2ff                // x87, SSE, AVX, AVX-512 and protection keys
.set LOADING, 1
.set LOADED, 2
.set LOAD_FAILED, 3
.set NO_THREAD, 4

.macro label name
.globl gputap_stub_\name
.hidden gputap_stub_\name
gputap_stub_\name:
.endm

.macro set_status value
    mov rcx, [rip + status]
    mov dword ptr [rcx], \value
.endm

.macro sleep_ms count
    mov eax, SYS_poll
    xor edi, edi
    xor esi, esi
    mov edx, \count
    syscall
.endm

.balign 16
label start
    lea rsp, [rsp - 128]                // the red zone
    pushfq
    .irp register, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11
    push \register
    .endr
    cld
    push rax                            // becomes the old signal mask
    mov rbp, rsp
    xor edi, edi                        // SIG_BLOCK
    lea rsi, [rip + signals]
    mov rdx, rbp
    mov r10d, 8
    mov eax, SYS_rt_sigprocmask
    syscall
label masked
    mov esi, AREA
    mov edx, 3                          // read and write
    mov r10d, 0x24022                   // private, anonymous, unreserved, a stack
    or r8, -1
    xor r9d, r9d
    mov eax, SYS_mmap
    syscall
label mapped
    cmp rax, -4096
    jbe 1f
    set_status NO_THREAD
    jmp 2f
1:  mov rbx, rax
    lea rsp, [rbx + SCRATCH]
    mov eax, VECTOR_STATE
    xor edx, edx
    xsave64 [rsp]
    call [rip + errno_location]
    mov [rsp + ERRNO_ADDRESS], rax
    mov eax, [rax]
    mov [rsp + ERRNO_VALUE], eax
    lea rdi, [rsp + ATTRIBUTES]
    call [rip + attr_init]
    lea rdi, [rsp + ATTRIBUTES]
    mov rsi, rbx
    mov edx, LOADER_STACK
    call [rip + attr_setstack]
    lea rdi, [rsp + THREAD]
    lea rsi, [rsp + ATTRIBUTES]
    lea rdx, [rip + loader]
    xor ecx, ecx
    call [rip + thread_create]
    test eax, eax
    jz gputap_stub_give_up
    set_status NO_THREAD
label give_up                           // needs only rbx and rbp
    lea rsp, [rbx + SCRATCH]
    mov rax, [rsp + ERRNO_ADDRESS]
    mov ecx, [rsp + ERRNO_VALUE]
    mov [rax], ecx
    mov eax, VECTOR_STATE
    xor edx, edx
    xrstor64 [rsp]
    mov rsp, rbp
2:  mov edi, 2                          // SIG_SETMASK
    mov rsi, rbp
    xor edx, edx
    mov r10d, 8
    mov eax, SYS_rt_sigprocmask
    syscall
label unmasked
    pop rax
    .irp register, r11, r10, r9, r8, rbp, rdi, rsi, rdx, rcx, rbx, rax
    pop \register
    .endr
    popfq
    lea rsp, [rsp + 128]
    jmp [rip + resume]

loader:
    push rax
    set_status LOADING
    call [rip + thread_self]
    mov rdi, rax
    call [rip + thread_detach]
    lea rdi, [rip + delay_fork]
    xor esi, esi
    xor edx, edx
    xor ecx, ecx
    call [rip + register_atfork]
    lea rdi, [rip + gputap_stub_end]    // the agent's path
    mov esi, 0x102                      // RTLD_NOW | RTLD_GLOBAL
    call [rip + library_open]
    test rax, rax
    jz 1f
    mov rdi, rax
    lea rsi, [rip + entry_name]
    call [rip + library_symbol]
    test rax, rax
    jz 1f
    call rax
    set_status LOADED
    pop rax
    ret
1:  call [rip + library_error]
    mov rcx, [rip + status]
    mov [rcx + 8], rax
    mov dword ptr [rcx], LOAD_FAILED
    sleep_ms 500                        // dlerror's text is freed when this thread exits
    pop rax
    ret

// A child of a fork in the middle of dlopen would get a broken loader. Waits a second at most.
delay_fork:
    mov r8d, 1000
1:  mov rax, [rip + status]
    cmp dword ptr [rax], LOADING
    jne 2f
    sleep_ms 1
    dec r8d
    jnz 1b
2:  ret

entry_name: .asciz "gputap_agent_start_v1"
.balign 8
signals: .quad ~(1 << 32)               // all but 33, which setuid needs every thread to answer
label slots
resume: .quad 0
status: .quad 0
errno_location: .quad 0
attr_init: .quad 0
attr_setstack: .quad 0
thread_create: .quad 0
thread_self: .quad 0
thread_detach: .quad 0
register_atfork: .quad 0
library_open: .quad 0
library_symbol: .quad 0
library_error: .quad 0
label end

.section .note.GNU-stack, "", @progbits
