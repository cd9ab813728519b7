// Launches Pi, Claude Code or Codex on a handoff, for `pi-handoff take --in`.

import { once } from "node:events";
import { existsSync, rmSync, statSync } from "node:fs";
import { spawn } from "cross-spawn";
import type { ShelfContext } from "../shelf/context.ts";
import { formatOpeningPrompt } from "../transcript/markers.ts";
import type { StoredRecord } from "../transcript/record-format.ts";
import { AGENT_ADAPTERS, findOwningAdapter, iterateSessions, readTranscript } from "../transcript/registry.ts";
import type { AgentProgram } from "../transcript/types.ts";
import { writePrivateFile } from "../utils/atomic-write.ts";
import { getErrorMessage, hasErrorCode } from "../utils/errors.ts";
import { formatAge } from "../utils/text.ts";

/** Ignored by this process. The terminal also sends them to the agent, which handles them. */
const TERMINAL_SIGNALS = ["SIGINT", "SIGQUIT"] as const;

/** Returns whether a session that started in `cwd` at or after `launchedAt` has a model reply that did not fail. */
function hasReplySince(program: AgentProgram, cwd: string, launchedAt: number): boolean {
	for (const { file, changedAt } of iterateSessions(program, cwd)) {
		if (changedAt < launchedAt) break;
		const { startedAt, turns } = readTranscript(file);
		if (startedAt >= launchedAt && turns.some((turn) => turn.type === "reply" && turn.ending !== "failed")) return true;
	}
	return false;
}

/**
 * Adds the agent and age of the handoff's last session to the opening `prompt`, if that session is the user's. The
 * agent's full-screen UI hides earlier output. The title is omitted, because the prompt is a process argument.
 */
function addSourceSession(prompt: string, record: StoredRecord | undefined): string {
	const file = record?.chain.at(-1);
	const adapter = file && existsSync(file) && findOwningAdapter(file);
	if (!adapter) return prompt;
	const source = `It is from the ${adapter.name} session that was last active ${formatAge(statSync(file).mtimeMs)}.`;
	return prompt.replace(". ", `. ${source} `);
}

/**
 * Runs `program` on `dossier` until it exits. Resolves to undefined on exit status 0, and to a description of the
 * failure if it fails after its model has replied. Rejects if it cannot start or fails before a reply. The dossier is
 * passed in a private file, because other users can read a process's arguments.
 */
export async function launchAgent(
	program: AgentProgram,
	handoffId: string,
	dossier: string,
	{ localStore, cwd }: ShelfContext,
): Promise<string | undefined> {
	const { name, buildLaunchArguments } = AGENT_ADAPTERS[program];
	const dossierPath = localStore.getLaunchDocumentPath(handoffId);
	writePrivateFile(dossierPath, dossier);
	const launchedAt = Date.now();
	const args = buildLaunchArguments(
		addSourceSession(formatOpeningPrompt(handoffId, dossierPath), localStore.readRecordIfIntact(handoffId)),
		dossierPath,
		Boolean(process.stdin.isTTY),
	);
	const child = spawn(program, args, {
		cwd,
		stdio: [process.stdin.isTTY ? "inherit" : "ignore", "inherit", "inherit"],
	});
	for (const signal of TERMINAL_SIGNALS) process.on(signal, () => {});
	process.on("SIGTERM", () => child.kill());
	const [exitCode, signal] = await once(child, "exit").catch((error) => {
		rmSync(dossierPath, { force: true });
		const reason = hasErrorCode(error, "ENOENT") ? `there is no \`${program}\` on the PATH` : getErrorMessage(error);
		throw new Error(`${name} could not be started: ${reason}.`, { cause: error });
	});
	if (exitCode === 0) return undefined;
	const failure = `${name} ended with ${signal ?? `status ${exitCode}`}`;
	if (hasReplySince(program, cwd, launchedAt)) return failure;
	rmSync(dossierPath, { force: true });
	throw new Error(`${failure} before its model had answered.`);
}
