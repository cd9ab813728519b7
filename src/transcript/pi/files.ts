// Locates, reads and validates Pi's session files without loading Pi.

import { existsSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expandHome, getDirectoryFromEnv, getPiAgentDirectory } from "../../utils/paths.ts";
import { listSessionFiles, listSessionFilesByPrefix } from "../adapter.ts";
import { type LineBlocks, parseJson, parseJsonLines, toObject, toStringOrEmpty } from "../jsonl.ts";
import type { Transcript } from "../types.ts";
import type { FileEntry, SessionEntry, SessionHeader } from "./entries.ts";
import { createPiTranscript } from "./parser.ts";

/**
 * Returns the session directory set in the environment or in Pi's global settings, if any. A project-level `sessionDir`
 * is ignored, because the project's author could have placed sessions there.
 */
function getConfiguredDirectories(): string[] {
	const settingsFile = join(getPiAgentDirectory(), "settings.json");
	const { sessionDir } = toObject(existsSync(settingsFile) && parseJson(readFileSync(settingsFile, "utf8").trim()));
	const configuredDirectory = process.env.PI_CODING_AGENT_SESSION_DIR || toStringOrEmpty(sessionDir);
	return configuredDirectory ? [expandHome(configuredDirectory)] : [];
}

/** Returns Pi's default session directory, followed by the configured one, which may be relative. */
export const getPiSessionDirectories = (): string[] => [
	join(getDirectoryFromEnv("PI_CODING_AGENT_DIR", ".pi/agent"), "sessions"),
	...getConfiguredDirectories(),
];

/**
 * Returns the session files whose directory name encodes a path starting with one of `roots`, and all in the
 * configured directory.
 */
export const listPiCandidateFiles = (roots: readonly string[]): string[] => [
	...listSessionFilesByPrefix(
		join(getPiAgentDirectory(), "sessions"),
		roots.map((root) => `--${root.replace(/^[/\\]/, "").replace(/[/\\:]/g, "-")}`),
	),
	...getConfiguredDirectories().flatMap((directory) => listSessionFiles(resolve(directory))),
];

/** The valid contents of a Pi session file. */
export interface ParsedPiSession {
	readonly header: SessionHeader | null;
	readonly entries: readonly SessionEntry[];
	/** The number of lines that are not valid entries. */
	readonly damagedLineCount: number;
}

/** Thrown when a file is readable but is not a session in a supported format. */
export class NotASessionError extends Error {}

const isObject = (value: unknown): value is Record<string, unknown> => typeof value === "object" && value !== null;
const isString = (value: unknown): boolean => typeof value === "string";

function isValidContent(content: unknown): boolean {
	if (!Array.isArray(content)) return isString(content ?? "");
	return content.every((block) => isObject(block) && (block.type !== "text" || isString(block.text)));
}

/** Checks the basic shape of an entry, because a damaged line can still be valid JSON. */
function isValidEntry(value: unknown): value is FileEntry {
	if (!isObject(value) || !isString(value.type) || !isString(value.summary ?? "")) return false;
	if (value.type === "message") return isObject(value.message) && isValidContent(value.message.content);
	return isValidContent(value.content);
}

/**
 * Assigns ids and parent ids to entries of a version 1 file. Unlike the random ids that Pi assigns, they are stable.
 */
function assignMissingEntryIds(entries: SessionEntry[], header: SessionHeader | null): void {
	const prefix = String(header?.id ?? "line").slice(-6);
	for (const [index, entry] of entries.entries()) {
		if (isString(entry.id)) continue;
		entry.id = `${prefix}-${index + 1}`;
		entry.parentId = entries[index - 1]?.id ?? null;
	}
}

/** Parses a session file, skipping invalid lines. Throws `NotASessionError` if no line is valid. */
export function parsePiSession(blocks: LineBlocks): ParsedPiSession {
	const lines = [...parseJsonLines(blocks)];
	const validEntries = lines.filter(isValidEntry);
	if (validEntries.length === 0) throw new NotASessionError("it is not a Pi session");
	const header = validEntries.find((entry) => entry.type === "session") ?? null;
	const entries = validEntries.filter((entry) => entry.type !== "session");
	assignMissingEntryIds(entries, header);
	for (const entry of entries) {
		if (entry.type !== "message") continue;
		const message: { role: string; content?: unknown } = entry.message;
		// Like Pi, treats missing content as empty and migrates the version 2 role "hookMessage".
		message.content ??= [];
		if (message.role === "hookMessage") message.role = "custom";
	}
	return { header, entries, damagedLineCount: lines.length - validEntries.length };
}

/** Reads a session file. Unlike Pi's `SessionManager.open`, it never rewrites a file in an old format. */
export function readPiSession(path: string): ParsedPiSession {
	return parsePiSession([readFileSync(path)]);
}

/** Reads the newest branch of the Pi session in `file`. */
export function readPiTranscript(file: string): Transcript {
	const { header, entries } = readPiSession(file);
	return createPiTranscript({ file, cwd: header?.cwd ?? process.cwd(), entries, leafId: entries.at(-1)?.id ?? null });
}
