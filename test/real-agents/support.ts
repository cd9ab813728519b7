// Runs the real Claude Code and Codex against the scripted model. Both contact their vendors, so they get no network.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, symlinkSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { createTestEnvironment } from "../support/environment.ts";
import { writeFixture } from "../support/home.ts";

const MODULES_DIRECTORY = join(import.meta.dirname, "node_modules");
const PROGRAMS = {
	claude: join(MODULES_DIRECTORY, `@anthropic-ai/claude-code-linux-${process.arch}/claude`),
	codex: join(MODULES_DIRECTORY, "@openai/codex/bin/codex.js"),
};

/**
 * Puts `claude` and `codex` on the `PATH` of `home`, and points them to the scripted `model`. Throws if the process has a
 * network interface other than loopback.
 */
export function installAgentPrograms({ home, model }) {
	if (Object.keys(networkInterfaces()).join() !== "lo")
		throw new Error("The real agents need a network namespace with only loopback, as npm run test:agents creates it.");
	const binDirectory = join(home.root, "bin");
	mkdirSync(binDirectory);
	for (const [name, path] of Object.entries(PROGRAMS)) symlinkSync(path, join(binDirectory, name));
	Object.assign(home.env, {
		PATH: [binDirectory, dirname(process.execPath), "/usr/bin", "/bin"].join(delimiter),
		ANTHROPIC_BASE_URL: model.url,
		ANTHROPIC_API_KEY: "scripted",
		CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
		CLAUDE_CODE_MAX_RETRIES: "0",
		CLAUDE_CODE_TMPDIR: home.root,
		DISABLE_AUTOUPDATER: "1",
	});
	writeFixture(
		join(home.root, ".codex/config.toml"),
		`model = "gpt-5.5"\nmodel_provider = "scripted"\nsandbox_mode = "danger-full-access"\n` +
			`[model_providers.scripted]\nname = "scripted"\nbase_url = "${model.url}"\nwire_api = "responses"\n`,
	);
}

/** Creates a test environment with both agents. `runProgram` returns a program's combined output and exit status. */
export async function createAgentEnvironment(options) {
	const environment = await createTestEnvironment(options);
	const { home, model } = environment;
	installAgentPrograms(environment);
	const runProgram = async (program, ...args) => {
		const child = spawn(program, args, { cwd: home.project, env: home.env, stdio: ["ignore", "pipe", "pipe"] });
		onTestFinished(() => void child.kill());
		const [stdout, stderr, [status]] = await Promise.all([
			text(child.stdout),
			text(child.stderr),
			once(child, "close"),
		]);
		return { output: stdout + stderr, status };
	};
	/** Makes the model return these replies in order. A function is called with the request to produce the reply. */
	const queueReplies = (...remainingReplies) => {
		model.script = (request) => {
			const reply = remainingReplies.shift();
			return typeof reply === "function" ? reply(request) : reply;
		};
	};
	return { ...environment, runProgram, queueReplies };
}

export const createToolReply = (name, input, fields) => ({ tool: { name, input, ...fields } });
