# A boot sector that stands in for Linux. It enters long mode, turns on AVX-512, and starts the static
# program that run_bare.py has laid out in memory. Of the system calls it knows a few; the rest fail.

.intel_syntax noprefix
.set PAGE_TABLES, 0x200000
.set START, 0x203000            # The program's entry, and then its first stack pointer.
.set HEAP, 0x1000000

.code16
  cli
  xor ax, ax
  mov ds, ax
  mov al, 2
  out 0x92, al                  # Addresses beyond the first megabyte.
  mov eax, 0x40620              # PAE, SSE and XSAVE.
  mov cr4, eax
  mov eax, PAGE_TABLES
  mov cr3, eax
  mov ecx, 0xC0000080
  rdmsr
  or ax, 0x101                  # Long mode and `syscall`.
  wrmsr
  lgdt [segments]
  lidt [no_handlers]            # So a fault stops the machine.
  mov eax, 0x80000033
  mov cr0, eax
  jmp 8:long_mode

.code64
long_mode:
  fninit
  xor ecx, ecx
  xor edx, edx
  mov eax, 0xE7                 # The registers of x87, SSE, AVX and AVX-512.
  xsetbv
  mov ecx, 0xC0000082
  mov eax, offset system_call
  wrmsr
  mov rsp, [START + 8]
  jmp [START]

# The program runs with the kernel's rights, so a call returns by a jump. r11 is free to use.
system_call:
  cmp eax, 1
  je write
  cmp eax, 10
  je succeed                    # mprotect
  cmp eax, 202
  je succeed                    # futex
  cmp eax, 234
  je exit_group                 # tgkill, by which a program aborts; its first argument is not zero.
  cmp eax, 12
  je brk
  cmp eax, 79
  je getcwd
  cmp eax, 158
  je arch_prctl
  cmp eax, 231
  je exit_group
  mov rax, -38                  # ENOSYS
  jmp rcx

write:
  xor r11d, r11d
1:cmp r11, rdx
  je 2f
  mov al, [rsi + r11]
  out 0xE9, al
  inc r11
  jmp 1b
2:mov rax, rdx
  jmp rcx

succeed:
  xor eax, eax
  jmp rcx

brk:
  mov rax, [heap_end]
  test rdi, rdi
  cmovnz rax, rdi
  mov [heap_end], rax
  jmp rcx

getcwd:
  mov word ptr [rdi], '/'
  mov eax, 2
  jmp rcx

arch_prctl:
  mov rax, -22                  # EINVAL
  cmp edi, 0x1002               # ARCH_SET_FS
  jne 1f
  mov r11, rcx
  mov [saved], rdx
  mov ecx, 0xC0000100
  mov eax, esi
  xor edx, edx
  wrmsr
  mov rdx, [saved]
  mov rcx, r11
  xor eax, eax
1:jmp rcx

exit_group:
  test edi, edi
  setnz al
  add [status], al
  mov esi, offset farewell
  mov ecx, shutdown - farewell
  mov dx, 0xE9
  rep outsb
  mov ecx, 8
  mov dx, 0x8900
  rep outsb
  hlt

farewell: .ascii "\nexit "
status: .ascii "0\n"
shutdown: .ascii "Shutdown"
saved: .quad 0
heap_end: .quad HEAP
table: .quad 0, 0x00209A0000000000
segments: .word 15
  .long table
no_handlers: .word 0
  .long 0

.org 510
.word 0xAA55
