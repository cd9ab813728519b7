// The `sessions`, `search` and `read` commands, which read agents' session files.

import { writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { History } from "../history/history.ts";
import { createCommandLineHints, loadShelvedSession } from "../history/shelved.ts";
import type { ShelfContext } from "../shelf/context.ts";
import { identifyCheckout } from "../shelf/identity.ts";
import { createTitleFormatter, describeSession, getListedHopNumber } from "../takeover/import-session.ts";
import { AGENT_PROGRAMS, listRecentSessions } from "../transcript/registry.ts";
import type { TranscriptImage } from "../transcript/types.ts";
import { createPrivateDirectory, PRIVATE_FILE_MODE } from "../utils/fs.ts";
import { stripControlCharacters } from "../utils/text.ts";
import { type OutputOptions, writeStderr, writeStdout } from "./terminal.ts";

interface HistoryEntryOptions extends OutputOptions {
	/** The page number, starting at 1. */
	readonly page?: number;
	/** The directory to which the entry's images are written. */
	readonly pictures?: string;
}

/** Prints this project's newest sessions, at most `maxPerAgent` for each agent. */
export async function printSessionList(
	dataDirectory: string,
	maxPerAgent: number,
	{ json }: OutputOptions,
): Promise<void> {
	const { root = process.cwd() } = await identifyCheckout(process.cwd());
	// One extra session for each agent shows whether there are older ones.
	const candidates = listRecentSessions(AGENT_PROGRAMS, root, maxPerAgent + 1);
	const sessionsByAgent = Map.groupBy(candidates, ({ program }) => program);
	const sessions = candidates.filter((session) => session !== sessionsByAgent.get(session.program)?.[maxPerAgent]);
	if (sessions.length < candidates.length)
		writeStderr(`These are the newest ${maxPerAgent} of each agent. --all lists the older ones too.`);
	const formatTitle = createTitleFormatter(dataDirectory, root);
	if (json) {
		const data = sessions.map((session) => {
			const { program, file, cwd, changedAt } = session;
			return {
				agent: program,
				file,
				cwd,
				changedAt: new Date(changedAt),
				title: formatTitle(session),
				hop: getListedHopNumber(session),
			};
		});
		return writeStdout(JSON.stringify(data));
	}
	const lines = sessions.map((session) => `${describeSession(session, formatTitle(session))}\n  ${session.file}`);
	return writeStdout(
		stripControlCharacters(lines.join("\n")) || "This project has no session in Pi, Claude Code or Codex.",
	);
}

/** Prints the matches for `query` in the history of a shelved handoff. */
export async function searchHistory(
	shelfContext: ShelfContext,
	idOrPrefix: string,
	query: string,
	{ json }: OutputOptions,
): Promise<void> {
	const { id, session } = await loadShelvedSession(shelfContext, idOrPrefix);
	const text = new History(createCommandLineHints(id), shelfContext.dataDirectory).search(session, query);
	return writeStdout(json ? JSON.stringify({ id, text }) : text);
}

/**
 * Writes an image to `imageDirectory` and returns its path. `name` and `mimeType` come from a transcript, so they are
 * reduced to characters that are safe in a file name.
 */
function writeImageFile(imageDirectory: string, name: string, { mimeType, data }: TranscriptImage): string {
	const path = resolve(
		imageDirectory,
		`${name.replace(/[^\w-]/g, "_")}.${/^image\/(\w+)/.exec(mimeType)?.[1] ?? "bin"}`,
	);
	createPrivateDirectory(imageDirectory);
	writeFileSync(path, data, { encoding: "base64", mode: PRIVATE_FILE_MODE });
	return path;
}

/** Prints one entry from the history of a shelved handoff. */
export async function printHistoryEntry(
	shelfContext: ShelfContext,
	idOrPrefix: string,
	entryId: string,
	{ page, pictures: imageDirectory, json }: HistoryEntryOptions,
): Promise<void> {
	const { id, session } = await loadShelvedSession(shelfContext, idOrPrefix);
	const hints = { ...createCommandLineHints(id), ...(imageDirectory && { imageInstruction: undefined }) };
	const { text, images } = new History(hints, shelfContext.dataDirectory).read(session, entryId, page);
	const imagePaths = imageDirectory
		? images.map((image, index) => writeImageFile(imageDirectory, `${entryId}-${index + 1}`, image))
		: [];
	if (json) return writeStdout(JSON.stringify({ id, text, images, written: imagePaths }));
	return writeStdout([text, ...imagePaths.map((path) => `Picture: ${path}`)].join("\n"));
}
