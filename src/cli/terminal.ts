// Terminal input and output for the command line.

import { createInterface } from "node:readline/promises";
import { getErrorMessage } from "../utils/errors.ts";
import { stripControlCharacters } from "../utils/text.ts";

export interface OutputOptions {
	/** Prints JSON instead of text (`--json`). */
	readonly json?: boolean;
}

/**
 * Writes `text` to standard output, adding a final newline if it has none. Rejects if the write fails, so that `take`
 * can release its claim when the reader has closed the pipe.
 */
export function writeStdout(text: string): Promise<void> {
	return writeStdoutBytes(Buffer.from(text.endsWith("\n") ? text : `${text}\n`));
}

/** Writes `bytes` to standard output unchanged. Rejects if the write fails. */
export function writeStdoutBytes(bytes: Uint8Array): Promise<void> {
	return new Promise((resolve, reject) => process.stdout.write(bytes, (error) => (error ? reject(error) : resolve())));
}

/** Writes a message to standard error, without control characters. Does nothing if `text` is empty. */
export function writeStderr(text: string): void {
	if (text) process.stderr.write(`${stripControlCharacters(text)}\n`);
}

const INTERRUPT_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** A command failed after the process had received `signal`, and has cleaned up. */
export class InterruptedError extends Error {
	override readonly name = "InterruptedError";
	readonly signal: NodeJS.Signals;

	constructor(signal: NodeJS.Signals, cause: unknown) {
		const isBareAbort = cause instanceof Error && ["AbortError", "GitAbortedError"].includes(cause.name);
		super(isBareAbort ? "Interrupted." : getErrorMessage(cause), { cause });
		this.signal = signal;
	}
}

/**
 * Runs `command` with an abort signal in place of the default handling of INTERRUPT_SIGNALS, so that it can clean up.
 * If it then fails, rejects with an InterruptedError. A second signal terminates the process at once.
 */
export async function runInterruptibly(command: (signal: AbortSignal) => Promise<void>): Promise<void> {
	const controller = new AbortController();
	let receivedSignal: NodeJS.Signals | undefined;
	const removeListeners = (): void => {
		for (const name of INTERRUPT_SIGNALS) process.off(name, onSignal);
	};
	const onSignal = (name: NodeJS.Signals): void => {
		receivedSignal = name;
		removeListeners();
		controller.abort();
	};
	for (const name of INTERRUPT_SIGNALS) process.on(name, onSignal);
	try {
		await command(controller.signal);
	} catch (error) {
		throw receivedSignal ? new InterruptedError(receivedSignal, error) : error;
	} finally {
		removeListeners();
	}
}

interface Confirmation {
	readonly question: string;
	readonly summary: string;
	/** Returns the full text that the summary abbreviates. If it is set, the answer `r` prints that text. */
	readonly formatDetails?: () => string;
}

/**
 * Prints `summary` and asks the yes/no `question`, unless `assumeYes` (`--yes`) is set. Throws if an answer is needed
 * and standard input is not a terminal, after printing the details too.
 */
export async function confirmAction(
	{ question, summary, formatDetails }: Confirmation,
	assumeYes: boolean | undefined,
	signal?: AbortSignal,
): Promise<boolean> {
	writeStderr(summary);
	if (assumeYes) return true;
	if (!process.stdin.isTTY) {
		if (formatDetails) writeStderr(`\n${formatDetails()}`);
		throw new Error(`${question} Nothing was done, because there is no terminal to ask in. To confirm, add --yes.`);
	}
	const readline = createInterface({ input: process.stdin, output: process.stderr });
	const choices = formatDetails ? "[y/N, or r to read all of it]" : "[y/N]";
	try {
		for (;;) {
			const answer = (await readline.question(`${question} ${choices} `, { signal })).trim();
			if (!formatDetails || !/^r(ead)?$/i.test(answer)) return /^y(es)?$/i.test(answer);
			writeStderr(`\n${formatDetails()}`);
		}
	} finally {
		readline.close();
	}
}
