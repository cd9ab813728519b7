// Locates and reads Codex's session files ("rollouts"), which are stored in YYYY/MM/DD directories.

import { basename, dirname, join } from "node:path";
import { listDirectory } from "../../utils/fs.ts";
import type { FileLoader } from "../adapter.ts";
import { type JsonObject, type LineBlocks, parseJsonLines, toObject, toStringOrEmpty } from "../jsonl.ts";
import { readSessionFile, toUncompressedPath } from "../session-file.ts";

/** One line of a rollout. */
export interface RolloutEntry {
	/** The line type, e.g. `response_item` or `event_msg`. */
	readonly kind: unknown;
	readonly payload: JsonObject;
	readonly timestamp: string;
}

const SESSION_DIRECTORY_NAMES = ["sessions", "archived_sessions"];
const ATTACHMENT_PATH_PATTERN = /attachments[/\\][\w-]+[/\\][\w-]+\.md$/;
const DATE_DIRECTORY_PATTERN = /[/\\]\d{4}[/\\]\d\d[/\\]\d\d$/;

/**
 * Returns the `.jsonl` and `.jsonl.zst` files in `directory` and, recursively, in its numeric subdirectories. While
 * Codex converts a rollout both forms exist, and only the uncompressed one is returned.
 */
export function listRolloutFiles(directory: string): string[] {
	const names = new Set(listDirectory(directory));
	return [...names].flatMap((name) => {
		if (/^\d+$/.test(name)) return listRolloutFiles(join(directory, name));
		const uncompressedName = toUncompressedPath(name);
		const isDuplicate = name !== uncompressedName && names.has(uncompressedName);
		return uncompressedName.endsWith(".jsonl") && !isDuplicate ? join(directory, name) : [];
	});
}

/** Returns the Codex home that contains the rollout `file`, if it is in one. */
function findCodexHome(file: string): string | undefined {
	const directory = dirname(file).replace(DATE_DIRECTORY_PATTERN, "");
	return SESSION_DIRECTORY_NAMES.includes(basename(directory)) ? dirname(directory) : undefined;
}

/** Returns the text of the attachment that a rollout references by `path`, or undefined if it is unreadable. */
export type AttachmentReader = (path: string) => string | undefined;

/** Returns a reader that is confined to the Codex home of `file`, because a rollout can name any path. */
export function createAttachmentReader(file: string): AttachmentReader {
	return (path) => {
		const [home, relativePath] = [findCodexHome(file), ATTACHMENT_PATH_PATTERN.exec(path)?.[0]];
		try {
			return home && relativePath && readSessionFile(join(home, relativePath)).toString();
		} catch {
			return undefined;
		}
	};
}

/**
 * Returns a function that finds a rollout by id in the Codex home that contains `file`, or next to `file` if it is not
 * in one. The directories are listed on first use.
 */
export function createRolloutFinder(file: string): (id: string) => string | undefined {
	const home = findCodexHome(file);
	const directories = home
		? SESSION_DIRECTORY_NAMES.map((name) => join(home, name))
		: [dirname(file).replace(DATE_DIRECTORY_PATTERN, "")];
	let rolloutFiles: string[] | undefined;
	return (id) => {
		rolloutFiles ??= directories.flatMap(listRolloutFiles);
		return id ? rolloutFiles.find((path) => toUncompressedPath(path).endsWith(`${id}.jsonl`)) : undefined;
	};
}

/** Normalizes a line. Until September 2025, Codex wrote the header and the items without a `payload` wrapper. */
function parseRolloutEntry(line: JsonObject): RolloutEntry {
	const timestamp = toStringOrEmpty(line.timestamp);
	if (line.payload) return { kind: line.type, payload: toObject(line.payload), timestamp };
	return { kind: line.type ? "response_item" : line.id && "session_meta", payload: line, timestamp };
}

/** Matches the start of the ignored entries that make up much of a rollout. */
const UNPARSED_LINE_PATTERN =
	/^\{"timestamp":"[^"]*",(?:"ordinal":\d+,)?"type":"(?:token_usage_record|\w+","payload":\{"type":"(?:token_count|reasoning))"/;

/** Yields one entry for each non-blank line of `content`. That of an unparsed or invalid line has no `kind`. */
export function* parseRolloutEntries(content: LineBlocks): Generator<RolloutEntry> {
	for (const line of parseJsonLines(content, UNPARSED_LINE_PATTERN)) yield parseRolloutEntry(toObject(line));
}

/**
 * Yields the entries of `file` up to the byte `endOffset`. After a rewind or a fork, the header's `history_base`
 * references a prefix of another rollout, whose entries are yielded after the header. Throws if that rollout is missing
 * or is in `descendantFiles`, which would be a cycle.
 */
export function* readEntriesWithBase(
	file: string,
	loadFile: FileLoader,
	endOffset?: number,
	descendantFiles: string[] = [],
): Generator<RolloutEntry> {
	let isFirst = true;
	for (const entry of parseRolloutEntries(loadFile(file, endOffset))) {
		yield entry;
		const { thread_id, end_byte_offset } = toObject(isFirst && entry.payload.history_base);
		isFirst = false;
		if (!thread_id) continue;
		const baseFile = createRolloutFinder(file)(toStringOrEmpty(thread_id));
		if (!baseFile || [file, ...descendantFiles].includes(baseFile))
			throw new Error(`it goes on from the Codex session ${thread_id}, whose file is missing`);
		yield* readEntriesWithBase(baseFile, loadFile, Number(end_byte_offset), [file, ...descendantFiles]);
	}
}
