#include "go_asm.h"
#include "textflag.h"

#define SYS_write 1
#define SYS_exit_group 231

// func cloneAndRun(trap, arg1, arg2 uintptr, entry uint64) int
TEXT ·cloneAndRun(SB), NOSPLIT|NOFRAME, $0-40
	MOVQ trap+0(FP), AX
	MOVQ arg1+8(FP), DI
	MOVQ arg2+16(FP), SI
	MOVQ entry+24(FP), R12
	SYSCALL
	TESTQ AX, AX
	JEQ   run
	MOVQ  AX, ret+32(FP)
	RET

	// The new process. Its stack is still the caller's, so only registers are used.
run:
	TESTQ R12, R12
	JEQ   exit
	MOVQ  (step_args+0)(R12), DI
	MOVQ  (step_args+8)(R12), SI
	MOVQ  (step_args+16)(R12), DX
	MOVQ  (step_args+24)(R12), R10
	MOVQ  (step_args+32)(R12), R8
	MOVQ  (step_args+40)(R12), R9
	MOVQ  step_trap(R12), AX
	SYSCALL
	MOVQ  step_ifZero(R12), DI
	TESTQ AX, AX
	JEQ   branch
	JLT   error
	MOVQ  step_result(R12), DI
	TESTQ DI, DI
	JEQ   next
	MOVQ  AX, (DI)

next:
	MOVQ step_next(R12), R12
	JMP  run

error:
	NEGQ  AX
	CMPQ  AX, step_tolerated(R12)
	JEQ   next
	MOVQ  step_ifError(R12), DI
	TESTQ DI, DI
	JEQ   fail

branch:
	TESTQ DI, DI
	JEQ   next
	MOVQ  DI, R12
	JMP   run

fail:
	MOVQ step_reportFD(R12), DI
	MOVQ step_failure(R12), SI
	MOVQ AX, (SI)
	MOVQ $const_FailureSize, DX
	MOVQ $SYS_write, AX
	SYSCALL

exit:
	MOVQ $127, DI
	MOVQ $SYS_exit_group, AX
	SYSCALL
	JMP  exit
