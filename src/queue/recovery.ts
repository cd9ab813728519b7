// Reads the journals of interrupted handoffs and determines what was not delivered.

import { existsSync, readFileSync, statSync } from "node:fs";
import { basename } from "node:path";
import { z } from "zod";
import { ParsedDossier } from "../dossier/parse.ts";
import { summarizeDossier } from "../dossier/summary.ts";
import type { SessionEntry } from "../transcript/pi/entries.ts";
import { NotASessionError, readPiSession } from "../transcript/pi/files.ts";
import { parsePiTurns } from "../transcript/pi/parser.ts";
import { hasErrorCode } from "../utils/errors.ts";
import { isJournalIdle, Journal, type JournalLine, listJournals, type StoredDossier } from "./journal.ts";
import type { HeldPrompt } from "./prompt-queue.ts";

/** The undelivered contents of an interrupted handoff's journal. */
export interface InterruptedHandoff {
	/** The journal's path. */
	readonly path: string;
	readonly startedAt: Date;
	/** The last existing session that the prompts were meant for. */
	readonly sessionFile: string | undefined;
	readonly prompts: readonly HeldPrompt[];
	/** Set only if the dossier was not delivered and its parent session has not continued since. */
	readonly dossier: StoredDossier | undefined;
	/** The raw text of journal lines that could not be parsed. */
	readonly damagedLines: readonly string[];
}

const imageSchema = z.object({ type: z.literal("image"), data: z.string(), mimeType: z.string() });
const promptSchema = z.object({
	id: z.string(),
	text: z.string(),
	images: z.array(imageSchema),
	source: z.enum(["typed", "extension"]),
	byHand: z.array(z.string()).optional(),
});
const storedDossierSchema = z.looseObject({
	id: z.string(),
	text: z.string(),
	parent: z.string(),
	leaf: z.string(),
	carried: z.looseObject({ version: z.literal(1) }),
	setup: z.looseObject({ thinkingLevel: z.string(), tools: z.array(z.string()) }),
});
const versionSchema = z.literal(1);
const journalLineSchema = z.discriminatedUnion("type", [
	z.object({ version: versionSchema, type: z.literal("session"), file: z.string() }),
	z.object({ version: versionSchema, type: z.literal("held"), prompt: promptSchema }),
	z.object({ version: versionSchema, type: z.literal("consumed"), id: z.string() }),
	z.object({ version: versionSchema, type: z.literal("dossier"), dossier: storedDossierSchema.optional() }),
]);

/** Parses a journal. Invalid lines are returned verbatim in `damagedLines`. */
export function parseJournal(text: string): { lines: JournalLine[]; damagedLines: string[] } {
	const lines: JournalLine[] = [];
	const damagedLines: string[] = [];
	for (const line of text.split("\n").filter((rawLine) => rawLine.trim())) {
		try {
			lines.push(journalLineSchema.parse(JSON.parse(line)) as JournalLine);
		} catch {
			damagedLines.push(line);
		}
	}
	return { lines, damagedLines };
}

const isFile = (path: string): boolean => existsSync(path) && statSync(path).isFile();

/** Returns the session's entries, or none if the file is missing or is not a session. A kill can leave it empty. */
function readSessionEntries(sessionFile: string): readonly SessionEntry[] {
	try {
		return isFile(sessionFile) ? readPiSession(sessionFile).entries : [];
	} catch (error) {
		if (error instanceof NotASessionError) return [];
		throw error;
	}
}

/** Returns true if there is a prompt or a tool result after the entry `leafId`. */
function hasContinuedAfter(entries: readonly SessionEntry[], leafId: string): boolean {
	const laterEntries = entries.slice(entries.findIndex(({ id }) => id === leafId) + 1);
	return parsePiTurns(laterEntries, entries).some(({ type }) => type === "prompt" || type === "result");
}

/** Adds the fields that a dossier in a journal from before release 0.3.0 lacks. */
function addMissingFields(dossier: StoredDossier): StoredDossier {
	if (dossier.decoratedTexts) return dossier;
	return {
		...dossier,
		decoratedTexts: [],
		task: summarizeDossier(new ParsedDossier(dossier.text), dossier.carried).task,
	};
}

/** Reads the journal at `path` and drops whatever its sessions already contain. */
export function readInterruptedHandoff(path: string): InterruptedHandoff {
	const { lines, damagedLines } = parseJournal(readFileSync(path, "utf8"));
	const sessionFiles = lines.flatMap((line) => (line.type === "session" && isFile(line.file) ? line.file : []));
	const entriesByFile = new Map(sessionFiles.map((file) => [file, readSessionEntries(file)]));
	const turns = [...entriesByFile.values()].flatMap((sessionEntries) => parsePiTurns(sessionEntries));
	const deliveredIds = new Set([
		...turns.map((turn) => turn.type === "prompt" && turn.journalId),
		...lines.map((line) => line.type === "consumed" && line.id),
	]);
	const isRecoverable = ({ id, parent, leaf: leafId }: StoredDossier): boolean =>
		!deliveredIds.has(id) && !hasContinuedAfter(entriesByFile.get(parent) ?? readSessionEntries(parent), leafId);
	const dossier = lines.findLast((line) => line.type === "dossier")?.dossier;
	return {
		path,
		startedAt: new Date(Number.parseInt(basename(path), 10)),
		sessionFile: sessionFiles.at(-1),
		prompts: lines.flatMap((line) => (line.type === "held" && !deliveredIds.has(line.prompt.id) ? line.prompt : [])),
		dossier: dossier && isRecoverable(dossier) ? addMissingFields(dossier) : undefined,
		damagedLines,
	};
}

/** Returns the interrupted handoffs of the project `cwd`, oldest first. Deletes journals with nothing to recover. */
export function findInterruptedHandoffs(dataDirectory: string, cwd: string): InterruptedHandoff[] {
	return listJournals(dataDirectory, cwd)
		.filter(isJournalIdle)
		.flatMap((path) => {
			try {
				const interruptedHandoff = readInterruptedHandoff(path);
				if (
					interruptedHandoff.dossier ||
					interruptedHandoff.prompts.length + interruptedHandoff.damagedLines.length > 0
				)
					return interruptedHandoff;
				Journal.claim(path)?.remove();
			} catch (error) {
				// ENOENT means that another Pi has just claimed the journal.
				if (!hasErrorCode(error, "ENOENT")) throw error;
			}
			return [];
		});
}
