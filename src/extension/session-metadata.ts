// Writes the session name and hop entry that describe how a session began. Cards and /sh-chain read them.

import { existsSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { ExtensionContext, SessionManager } from "@earendil-works/pi-coding-agent";
import { createSessionName, findCustomName, getHopNumber } from "../chain/summary.ts";
import type { RenderedDossier } from "../dossier/compose.ts";
import { ParsedDossier } from "../dossier/parse.ts";
import { summarizeDossier } from "../dossier/summary.ts";
import type { StoredDossier } from "../queue/journal.ts";
import { Redactor } from "../redaction/redactor.ts";
import { ENTRY, getEntryRecord, type HopData } from "../transcript/pi/entries.ts";
import type { StoredRecord } from "../transcript/record-format.ts";
import { createPrivateDirectory, listDirectory } from "../utils/fs.ts";
import { summarizeMarkdown } from "../utils/markdown.ts";
import { getInboxDirectory } from "../utils/paths.ts";
import type { Session } from "./session.ts";

/** Returns the name that the user gave the current session, without the hop suffix, if there is one. */
export function getCustomSessionName({ sessionManager }: ExtensionContext): string | undefined {
	return findCustomName(sessionManager.getSessionName(), sessionManager.getEntries());
}

/** Names the new session of a session switch and appends its hop entry. Call it before appending the record. */
export function writeSwitchMetadata(
	manager: SessionManager,
	{ task, next, carried, setup, omissions, automatic, pending, attachments }: StoredDossier,
	tokensBefore: number,
): void {
	const redactor = new Redactor().addRecord(carried);
	// The task is already redacted. Only a name that the user chose can have a value from a private file.
	if (setup.name) redactor.addProject(manager.getCwd());
	const { name, given } = createSessionName(task, getHopNumber(carried), setup.name, redactor);
	manager.appendSessionInfo(name);
	manager.appendCustomEntry(ENTRY.hop, {
		version: 1,
		task,
		next,
		name,
		given,
		tokensBefore,
		omissions,
		automatic,
		model: pending?.model,
		attachedPaths: attachments?.paths.map(redactor.redactText),
	} satisfies HopData);
}

/**
 * Appends a hop entry, which renders the card, once Pi has stored the compaction that carries the dossier. Call it
 * during that compaction.
 */
export function writeCompactionMetadata(
	{ pi }: Session,
	{ task, next, omissions, carried: record }: RenderedDossier,
): void {
	const unsubscribe = pi.on("session_compact", ({ compactionEntry, reason }) => {
		unsubscribe();
		if (getEntryRecord(compactionEntry) !== record) return;
		pi.appendEntry<HopData>(ENTRY.hop, {
			version: 1,
			task,
			next,
			omissions,
			inPlace: true,
			automatic: reason !== "manual",
		});
	});
}

interface TakeoverMetadata {
	/** The source shown on the card: "the shelf", a teammate's name or an agent's name. */
	readonly from: string;
	readonly document: string;
	/** Defaults to the task in `document`. */
	readonly title?: string;
	readonly record: StoredRecord | undefined;
}

/**
 * Appends the hop entry and `record`, and names the session if it is new. Call it directly before sending the message
 * that contains `document`.
 */
export function writeTakeoverMetadata({ pi, ctx }: Session, { from, document, title, record }: TakeoverMetadata): void {
	const redactor = new Redactor().addProject(ctx.cwd);
	if (record) redactor.addRecord(record);
	const task = redactor.redactText(
		summarizeMarkdown(title ?? "") || summarizeDossier(new ParsedDossier(document), record).task,
	);
	const { sessionManager } = ctx;
	// A session that already has a conversation keeps its name. During a run, one user message is the current prompt.
	const userMessages = sessionManager
		.getEntries()
		.filter((entry) => entry.type === "message" && entry.message.role === "user");
	const startsSession = userMessages.length <= (ctx.isIdle() ? 0 : 1);
	const naming = startsSession
		? createSessionName(task, getHopNumber(record), getCustomSessionName(ctx), redactor)
		: undefined;
	const [header, originFile] = [sessionManager.getHeader(), record?.chain.at(-1)];
	// Pi has no API to set the parent. It writes the header with the first message, so until then it can be mutated.
	if (header && userMessages.length === 0 && originFile && !record?.othersFiles?.includes(originFile))
		header.parentSession ??= originFile;
	if (naming) pi.setSessionName(naming.name);
	pi.appendEntry<HopData>(ENTRY.hop, { version: 1, task, from, ...naming });
	if (record) pi.appendEntry(ENTRY.record, record);
}

/** Writes the session's file if it does not exist yet. Pi itself would wait for a message from the user or the model. */
export function persistSession({ sessionManager }: ExtensionContext): void {
	const file = sessionManager.getSessionFile();
	if (!file || existsSync(file)) return;
	const entries = [sessionManager.getHeader(), ...sessionManager.getEntries()];
	createPrivateDirectory(dirname(file));
	writeFileSync(file, entries.map((entry) => `${JSON.stringify(entry)}\n`).join(""), { flag: "wx" });
	// Pi appends to a file that it has opened, but would fail to create this one.
	(sessionManager as SessionManager).setSessionFile(file);
}

/** Moves undelivered side task reports to the inbox of the session that continues the work. */
export function forwardReports(dataDirectory: string, sourceSessionId: string, targetSessionId: string): void {
	const [sourceInbox, targetInbox] = [
		getInboxDirectory(dataDirectory, sourceSessionId),
		getInboxDirectory(dataDirectory, targetSessionId),
	];
	for (const name of listDirectory(sourceInbox).filter((fileName) => fileName.endsWith(".json"))) {
		createPrivateDirectory(targetInbox);
		renameSync(join(sourceInbox, name), join(targetInbox, name));
	}
}
