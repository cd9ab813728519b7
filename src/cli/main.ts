// Entry point of `pi-handoff`: runs the command line and maps its outcome to an exit status.

import { CommanderError } from "commander";
import { getErrorMessage, hasErrorCode } from "../utils/errors.ts";
import { stripControlCharacters } from "../utils/text.ts";
import { createProgram } from "./program.ts";
import { InterruptedError, writeStderr, writeStdout } from "./terminal.ts";

const EXIT_STATUS = { success: 0, failure: 1, usageError: 2 };

/** Runs the command in `args` and resolves to the exit status. Rejects if the command fails. */
async function runProgram(args: string[]): Promise<number> {
	// Help and the version are buffered so that their write can be awaited, like any other output.
	let output = "";
	const program = createProgram({
		writeOut: (text) => (output += text),
		// Usage errors quote the arguments, which may contain terminal escape sequences.
		writeErr: (text) => process.stderr.write(stripControlCharacters(text)),
		outputError: (message, write) => write(`pi-handoff: ${message.replace(/^error: /, "")}`),
	});
	try {
		await program.parseAsync(args, { from: "user" });
	} catch (error) {
		if (!(error instanceof CommanderError)) throw error;
		if (error.exitCode !== 0) return EXIT_STATUS.usageError;
		// Commander also throws after `--help` and `--version`, with exit code 0.
		await writeStdout(output);
	}
	return EXIT_STATUS.success;
}

/** Runs the command line `args` and resolves to the exit status. Never rejects. */
export async function main(args: string[]): Promise<number> {
	// Write errors reject `writeStdout`. Without a listener, they would also crash the process.
	process.stdout.on("error", () => {});
	try {
		return await runProgram(args);
	} catch (error) {
		// The reader closed the pipe, as in `pi-handoff list | head`.
		if (hasErrorCode(error, "EPIPE")) return EXIT_STATUS.success;
		writeStderr(`pi-handoff: ${getErrorMessage(error)}`);
		// A shell stops its script only if the child was terminated by the signal.
		if (error instanceof InterruptedError) process.kill(process.pid, error.signal);
		return EXIT_STATUS.failure;
	}
}
