// Creates a scratch home directory with a Pi agent directory and a git project, and locates the Pi under test.
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";

/** The root of this repository. Passing it to Pi's `-e` flag loads the extension. */
export const ROOT = resolve(import.meta.dirname, "../..");

export const PI_PACKAGE_DIRECTORY = join(ROOT, "node_modules/@earendil-works/pi-coding-agent");
export const PI_CLI = join(
	PI_PACKAGE_DIRECTORY,
	JSON.parse(readFileSync(join(PI_PACKAGE_DIRECTORY, "package.json"), "utf8")).bin.pi,
);

/** A `modelFields` value with the prices and the five-minute cache lifetime of an Anthropic model. */
export const PRICED_MODEL_FIELDS = {
	cost: { input: 3, output: 15, cacheRead: 0.3, cacheWrite: 3.75 },
	promptCache: { short: 300 },
};

/** `templateDir`, `fsync` and the last two sections save git work that a scratch repository does not need. */
const GIT_CONFIG = `[user]
name = Test User
email = user@example.com
[init]
defaultBranch = main
templateDir =
[core]
fsync = none
[maintenance]
auto = false
[receive]
autogc = false
`;

/**
 * Writes a file and its parent directories, and returns `path`. Content other than text or bytes is written as JSON.
 */
export function writeFixture(path, content) {
	mkdirSync(dirname(path), { recursive: true });
	writeFileSync(path, typeof content === "string" || content instanceof Uint8Array ? content : JSON.stringify(content));
	return path;
}

/** Deletes everything in `directory` but `keptPath`. */
export function clearDirectory(directory, keptPath) {
	for (const path of readdirSync(directory).map((name) => join(directory, name)))
		if (path !== keptPath) rmSync(path, { recursive: true, force: true, maxRetries: 3 });
}

/**
 * Creates a scratch home, which the caller must `remove()`. Its provider `scripted` uses the protocol `api` at `url`,
 * and has the models `main` (the default) and `other`. `modelFields`, such as `cost`, are added to both models.
 * `settings` extends Pi's `settings.json`, and `config` becomes this extension's `config.json`.
 */
export function createScratchHome({
	url = "http://127.0.0.1:9",
	api = "anthropic-messages",
	contextWindow = 200_000,
	modelFields,
	settings = {},
	config,
	root = realpathSync(mkdtempSync(join(tmpdir(), "handoff-"))),
} = {}) {
	const agentDir = join(root, "agent");
	const project = join(root, "project");
	const models = ["main", "other"].map((id) => ({
		id,
		contextWindow,
		reasoning: true,
		input: ["text", "image"],
		...modelFields,
	}));
	// Pi's Interactions client accepts no API key.
	const authHeader = api === "google-interactions" || undefined;
	const providers = { scripted: { api, baseUrl: url, apiKey: "scripted", authHeader, models } };
	writeFixture(join(agentDir, "models.json"), { providers });
	writeFixture(join(agentDir, "settings.json"), {
		defaultProvider: "scripted",
		defaultModel: "main",
		retry: { baseDelayMs: 1 },
		...settings,
	});
	if (config) writeFixture(join(agentDir, "handoff/config.json"), config);
	writeFixture(join(root, ".gitconfig"), GIT_CONFIG);
	const env = {
		PATH: process.env.PATH,
		TZ: process.env.TZ,
		HOME: root,
		LANG: "C.UTF-8",
		PI_CODING_AGENT_DIR: agentDir,
		PI_OFFLINE: "1",
	};
	mkdirSync(project, { recursive: true });
	const git = (...args) => execFileSync("git", args, { cwd: project, env, encoding: "utf8", stdio: "pipe" }).trim();
	git("init");
	return {
		root,
		agentDir,
		/** This extension's data directory. */
		dataDirectory: join(agentDir, "handoff"),
		providers,
		project,
		env,
		git,
		remove() {
			const removeAll = () => rmSync(root, { recursive: true, force: true, maxRetries: 3 });
			try {
				removeAll();
			} catch {
				// Retry once: a git process started by a killed Pi may still have been writing.
				removeAll();
			}
		},
	};
}
