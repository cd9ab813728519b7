// Per-test fixture: an interactive Pi in tmux, killed when the test finishes.
import { spawnSync } from "node:child_process";
import { onTestFinished } from "vitest";
import { startTerminal } from "./tmux.ts";

export const hasTmux = spawnSync("tmux", ["-V"]).status === 0;

/** Starts Pi and waits for its start-up screen. Takes the options of `startTerminal`. */
export async function openTerminal(home, options) {
	const terminal = startTerminal(home, options);
	onTestFinished(terminal.close);
	await terminal.waitForScreen(/\[Extensions\]/);
	return terminal;
}
