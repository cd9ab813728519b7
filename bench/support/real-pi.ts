// Runs copies of a session in Pi with the user's own configuration and a real model.
import { existsSync, globSync, mkdtempDisposableSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline/promises";
import { EventLog } from "../../test/support/event-log.ts";
import { ROOT, writeFixture } from "../../test/support/home.ts";
import { startPi } from "../../test/support/pi.ts";
import { readSessionEntries } from "../../test/support/session.ts";

export const formatDollars = (amount) => `$${amount.toFixed(4)}`;
/** Resolves `path` against the directory in which npm was invoked, since npm runs scripts in the package root. */
export const resolveFromCaller = (path) => resolve(process.env.INIT_CWD ?? ".", path);

/** Runs `action(openCopy)`, then kills every Pi and deletes the copies. An error is printed and sets exit code 1. */
export async function withSessionCopies(options, action) {
	using scratch = mkdtempDisposableSync(join(tmpdir(), "handoff-real-"));
	const processes = [];
	EventLog.timeoutMs = 20 * 60_000;

	/**
	 * Starts Pi on a copy of the session. `loadExtension` selects whether this extension is loaded. `tools` allows
	 * read-only tools and history lookups ("reading"), only lookups ("history"), or neither ("none").
	 */
	async function openCopy({ header, entries }, { loadExtension, model: modelName = options.model, tools = "reading" }) {
		const project = existsSync(header.cwd ?? "") ? header.cwd : scratch.path;
		const lines = [{ ...header, cwd: project }, ...entries].map((entry) => JSON.stringify(entry));
		const sessionDirectory = join(scratch.path, String(processes.length));
		const file = writeFixture(join(sessionDirectory, "copy.jsonl"), `${lines.join("\n")}\n`);
		const guardExtension = join(import.meta.dirname, "../eval/guard.ts");
		const extensions = [...(loadExtension ? [ROOT] : []), ...options.extension.map(resolveFromCaller), guardExtension];
		const args = ["--no-extensions", "--tools", "read,grep,find,ls,handoff", "--model", modelName];
		const pi = startPi(
			{ project, env: { ...process.env, HANDOFF_EVAL_TOOLS: tools } },
			{
				extensions,
				args: [...args, "--session-dir", sessionDirectory, "--session", file],
				answer: () => ({ value: "Ready", confirmed: true }),
			},
		);
		processes.push(pi);
		const { model } = await pi.getState();
		if (`${model?.provider}/${model?.id}` !== modelName)
			throw new Error(`Pi does not know the model ${modelName}. ${pi.stderr}`);
		/** Returns the usage that the provider has reported for each request in this copy's session files. */
		const readUsages = () =>
			globSync(join(sessionDirectory, "*.jsonl"))
				.flatMap(readSessionEntries)
				.flatMap((entry) => entry.message?.usage ?? entry.usage ?? []);
		return {
			pi,
			model,
			readUsages,
			getTotalCost: () => readUsages().reduce((sum, usage) => sum + (usage.cost?.total ?? 0), 0),
		};
	}

	try {
		await action(openCopy);
	} catch (error) {
		console.error(error.message);
		process.exitCode = 1;
	} finally {
		await Promise.all(processes.map((pi) => pi.kill()));
	}
}

/**
 * Prints the estimated cost of reading the context `contextReadCount` times. Throws unless `isConfirmed` is set or the
 * user confirms in the terminal.
 */
export async function confirmSpending({ pi, model }, isConfirmed, contextReadCount = 4) {
	const { messages } = (await pi.sendRpc({ type: "get_messages" })).data;
	const tokens =
		(await pi.sendRpc({ type: "get_session_stats" })).data.contextUsage?.tokens ?? JSON.stringify(messages).length / 4;
	// The default estimate covers two cache-warming requests, at most one more read of the context each by /compact and
	// /sh, and one reply in each new context.
	const [input, output] = [Math.round((tokens + 15_000) * contextReadCount), 2500 * contextReadCount];
	const price = (input * Math.max(model.cost.input, model.cost.cacheWrite) + output * model.cost.output) / 1e6;
	const cost = price > 0 ? `about ${formatDollars(price)} at most` : "a price that Pi does not know";
	console.log(
		`This will send up to about ${input} tokens to ${model.provider}/${model.id} and get about ${output} back, for ${cost}.`,
	);
	if (isConfirmed) return;
	if (!process.stdin.isTTY) throw new Error("Nothing was spent. Add --yes to agree.");
	const terminal = createInterface({ input: process.stdin, output: process.stdout });
	const answer = await terminal.question("Go on? [y/N] ");
	terminal.close();
	if (!/^y/i.test(answer)) throw new Error("Nothing was spent.");
}

/** Submits `prompt` and resolves to the text of the final reply. Throws if Pi or the provider reports an error. */
export async function requestReply(pi, prompt) {
	const startIndex = pi.events.length;
	const { error } = await pi.submitInput(prompt);
	if (error) throw new Error(error);
	await pi.waitForSettled(startIndex);
	const { message } = pi.events.findLast((event) => event.type === "message_end" && event.message.role === "assistant");
	if (message.errorMessage) throw new Error(message.errorMessage);
	return message.content.map(({ text }) => text ?? "").join("");
}

/** Fills the prompt cache with one request. In normal use, the cache is warm when the context becomes full. */
export const warmCache = (pi) => requestReply(pi, 'Do no work, and reply only "ok".');

/** The pseudo-command for a compaction at Pi's threshold. It needs the extension in `bench/eval/guard.ts`. */
export const AUTOMATIC_COMPACTION = "automatic compaction";

/**
 * Runs `/compact`, `AUTOMATIC_COMPACTION` or a `/sh` command to completion, and throws if it fails. With
 * `allowRecordOnly`, a dossier without notes counts as success.
 */
export async function switchContext(pi, command, { allowRecordOnly = false } = {}) {
	if (command === "/compact") {
		const { error } = await pi.sendRpc({ type: "compact" });
		if (error) throw new Error(`/compact failed: ${error}`);
		return;
	}
	const startIndex = pi.events.length;
	if (command === AUTOMATIC_COMPACTION) {
		await pi.promptAndWait("/fill-context");
		const compaction = pi.events.slice(startIndex).find(({ type }) => type === "compaction_end");
		if (!compaction?.result) throw new Error(compaction?.errorMessage ?? "Nothing to compact.");
		return;
	}
	await pi.submitInput(command);
	const isFinalNotice = ({ notifyType, message }) =>
		notifyType === "error" ? !(allowRecordOnly && /no usable notes/.test(message)) : /^Handed off/.test(message);
	const { message, notifyType } = await pi.waitForEvent(isFinalNotice, startIndex);
	if (notifyType === "error") throw new Error(message);
}

/** Prints the results of /compact and /sh side by side. Both map the same row labels to values. */
export function printComparison(compactResult, handoffResult) {
	const rows = Object.keys(compactResult).map((label) => [
		label,
		{ "/compact": compactResult[label], "/sh": handoffResult[label] },
	]);
	console.table(Object.fromEntries(rows));
}
