// Runs the `pi-handoff` command line in a scratch home.
import { fork, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { ROOT } from "./home.ts";

export const CLI_PATH = join(ROOT, "bin/pi-handoff.js");

export function startCli(home, args, { cwd = home.project } = {}) {
	return spawn(process.execPath, [CLI_PATH, ...args], { cwd, env: home.env });
}

/** Runs a command through the launcher in a new process. Resolves to its `stdout`, `stderr` and exit `status`. */
export async function runCliProcess(home, args, { input, cwd } = {}) {
	const child = startCli(home, args, { cwd });
	child.stdin.on("error", () => {}).end(input);
	const [stdout, stderr, [status]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
	return { stdout, stderr, status };
}

/** A worker exits with this process, when its IPC channel closes. */
const idleWorkers = [];

/**
 * Like `runCliProcess`, but reuses a worker process, which is several times faster. Use `runCliProcess` for a test of
 * module loading, of a child's inherited streams, or of many concurrent commands.
 */
export async function runCli(home, args, { input = "", cwd = home.project } = {}) {
	const worker =
		idleWorkers.pop() ??
		fork(join(import.meta.dirname, "cli-worker.ts"), { env: {}, execArgv: [], serialization: "advanced" });
	worker.channel.ref();
	worker.send({ args, cwd, env: home.env, input });
	const [result] = await once(worker, "message");
	// An idle worker must not keep a benchmark running.
	worker.channel.unref();
	worker.unref();
	idleWorkers.push(worker);
	return result;
}

/** Runs a command with `--json` and returns the parsed output. Throws if the exit status is not 0. */
export async function runCliJson(home, args, options) {
	const { stdout, stderr, status } = await runCli(home, [...args, "--json"], options);
	if (status !== 0) throw new Error(stderr);
	return JSON.parse(stdout);
}

/** Runs a command that is expected to fail, and returns its stderr. Throws if the exit status is not 1. */
export async function getCliError(home, args) {
	const { status, stderr } = await runCli(home, args);
	if (status !== 1) throw new Error(`Expected exit status 1 from "${args.join(" ")}", got ${status}`);
	return stderr;
}
