// Runs git as a child process, and parses its generic output formats.

import { type ExecFileException, execFile } from "node:child_process";
import { dirname, resolve as resolvePath } from "node:path";

export interface GitOptions {
	/** The data for standard input. Default: none. */
	readonly input?: string | Uint8Array;
	/** Variables that are added to this process's environment. */
	readonly env?: Readonly<Record<string, string>>;
	/** The time after which git is killed. Default: 30,000. */
	readonly timeoutMs?: number;
	readonly signal?: AbortSignal;
	/** The output's encoding. With `latin1`, each character is one byte. Default: `utf8`. */
	readonly encoding?: "utf8" | "latin1";
}

/** Git failed or could not be started. The message is its stderr, or the message of `cause` if that is empty. */
export class GitError extends Error {
	override readonly name = "GitError";
	/** Undefined if git did not exit normally, for example because it is not installed. */
	readonly exitCode: number | undefined;
	readonly stderr: string;

	constructor(stderr: string, cause: ExecFileException) {
		super(stderr.trim() || cause.message, { cause });
		this.exitCode = typeof cause.code === "number" ? cause.code : undefined;
		this.stderr = stderr;
	}
}

/** Git was killed before it finished, by the abort signal or by the timeout. */
export class GitAbortedError extends Error {
	override readonly name = "GitAbortedError";
	/** The timeout that expired. Undefined if the abort signal stopped git. */
	readonly timeoutMs: number | undefined;

	constructor(options: ErrorOptions & { timeoutMs?: number }) {
		const { timeoutMs } = options;
		super(timeoutMs === undefined ? "git was interrupted." : `git timed out after ${timeoutMs / 1000} s`, options);
		this.timeoutMs = timeoutMs;
	}
}

const MAX_OUTPUT_BYTES = 256 * 1024 * 1024;
/**
 * The working directory of the git process. It is never a repository, because Windows searches the working directory
 * for an executable before `PATH`.
 */
const SPAWN_DIRECTORY = dirname(process.execPath);

const GIT_ENV = {
	GIT_TERMINAL_PROMPT: "0",
	// Prevents `git status` from rewriting the user's index.
	GIT_OPTIONAL_LOCKS: "0",
	// An inherited 1 would make a pathspec such as `:/` match nothing.
	GIT_LITERAL_PATHSPECS: "0",
};

/**
 * Runs git in `cwd` without a shell or a credential prompt, and resolves to its stdout. Rejects with a GitError or a
 * GitAbortedError.
 */
export function runGit(cwd: string, args: readonly string[], options: GitOptions = {}): Promise<string> {
	const { input, signal, timeoutMs = 30_000, encoding = "utf8" } = options;
	const env = { ...process.env, ...GIT_ENV, ...options.env };
	const limits = { timeout: timeoutMs, maxBuffer: MAX_OUTPUT_BYTES, signal };
	const execOptions = { cwd: SPAWN_DIRECTORY, env, encoding, windowsHide: true, ...limits };
	return new Promise((resolve, reject) => {
		const child = execFile("git", ["-C", resolvePath(cwd), ...args], execOptions, (error, stdout, stderr) => {
			if (!error) resolve(stdout);
			else if (signal?.aborted) reject(new GitAbortedError({ cause: error }));
			else if (error.killed) reject(new GitAbortedError({ timeoutMs, cause: error }));
			else reject(new GitError(stderr, error));
		});
		// Ignore stdin errors: git may exit before reading its input, and the exit status reports any failure.
		child.stdin?.on("error", () => {}).end(input);
	});
}

/** Resolves to git's trimmed output, or to undefined if it is empty or git fails (no repository, commit or setting). */
export function queryGit(cwd: string, ...args: string[]): Promise<string | undefined> {
	return runGit(cwd, args).then(
		(output) => output.trim() || undefined,
		() => undefined,
	);
}

/** Splits `output` into its non-empty lines. */
export function splitOutputLines(output: string): string[] {
	return output.split("\n").filter(Boolean);
}

/** Splits the output of a command with `-z` into its non-empty fields. */
export function splitNulFields(output: string): string[] {
	return output.split("\0").filter(Boolean);
}

/** Prevents ssh from prompting on the terminal that Pi's interface is using. */
export const NO_SSH_PROMPT_ENV = { SSH_ASKPASS_REQUIRE: "force" };

/**
 * Prevents every credential prompt, including a graphical one. An empty `GIT_ASKPASS` overrides `core.askPass`, and
 * `GCM_INTERACTIVE` is Git Credential Manager's setting. SSH agents and stored credentials still work.
 */
export const NO_PROMPT_ENV = { ...NO_SSH_PROMPT_ENV, GIT_ASKPASS: "", SSH_ASKPASS: "false", GCM_INTERACTIVE: "never" };

/** Reads the objects `names` as text, in order, with one `git cat-file` call through `runCommand`. All must exist. */
export async function readGitObjects(
	runCommand: (args: string[], options: GitOptions) => Promise<string>,
	names: readonly string[],
): Promise<string[]> {
	const boundary = crypto.randomUUID();
	const output = await runCommand(["cat-file", `--batch=${boundary}`], {
		input: names.map((name) => `${name}\n`).join(""),
	});
	const contents = output.split(`${boundary}\n`).slice(1);
	return contents.map((content) => content.slice(0, -1));
}

/** Resolves to whether `operation` fulfils. Use it for git commands whose exit status is the result. */
export function didSucceed(operation: Promise<unknown>): Promise<boolean> {
	return operation.then(
		() => true,
		() => false,
	);
}
