// Builds session chains for the history tests and parses lookup results.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { createCurrentSession } from "../../src/extension/history.ts";
import { PI_HINTS } from "../../src/history/format.ts";
import { History } from "../../src/history/history.ts";
import { writeFixture } from "../support/home.ts";
import { SessionWriter } from "../support/session.ts";

export const getLastEntryId = (session) => session.entries.at(-1).id;

/** Returns an empty version 1 record, overridden by `fields`. */
export const createStoredRecord = (fields) => ({
	version: 1,
	chain: [],
	start: { at: 0 },
	places: 0,
	...Object.fromEntries(["words", "rules", "unpinned", "files", "commands", "skills", "jobs"].map((key) => [key, []])),
	...fields,
});

export const addRecordEntry = (session, fields) =>
	session.add({ type: "custom", customType: "handoff-record", data: createStoredRecord(fields) });

/** Appends a user message whose `handoff-origin` entry has the fields of `origin`. */
export function addUserMessage(session, origin, text) {
	const timestamp = session.clockMs;
	session.add({ type: "custom", customType: "handoff-origin", data: { version: 1, timestamp, ...origin } });
	return session.add({ type: "message", message: { role: "user", content: text, timestamp } });
}

/** Parses the numbered hits in the text of a search result. */
export const parseHits = (report) =>
	[...report.matchAll(/^\d+\. id (\S+) · (.*?) · (.*)\n(?: {3}for (.*)\n)? {3}> (.*)$/gm)].map(
		([, id, speaker, location, call, excerpt]) => ({ id, speaker, location, call, excerpt }),
	);

/** Calls `readPage(page)` from page 1, follows each "For more" footer, and returns the concatenated page bodies. */
export async function readAllPages(readPage) {
	let text = "";
	for (let page = 1; page;) {
		const report = await readPage(page);
		const nextPageMatch = /\n\[For more, read id "\S+" with page (\d+)\.\]$/.exec(report);
		text += report.slice(report.indexOf("\n\n") + 2, nextPageMatch?.index);
		page = Number(nextPageMatch?.[1]);
	}
	return text;
}

/**
 * Creates a chain of session files in a temporary directory. `addSession()` appends a child of the last session.
 * `openHistory(current)` writes all files and returns lookups as seen from `current`, by default a new empty session.
 */
export function createTestChain() {
	const directory = mkdtempSync(join(tmpdir(), "history-"));
	onTestFinished(() => rmSync(directory, { recursive: true }));
	const sessions = [];
	const addSession = (options) => {
		const startedAt = Date.UTC(2026, 0, sessions.length + 1, 11, 30);
		const session = new SessionWriter("/project", { parentSession: sessions.at(-1)?.file, startedAt, ...options });
		session.file = join(directory, `${sessions.length + 1}.jsonl`);
		sessions.push(session);
		return session;
	};
	const openHistory = (current = addSession()) => {
		for (const session of sessions) writeFixture(session.file, String(session));
		const history = new History(PI_HINTS, directory);
		const getCurrentSession = () =>
			createCurrentSession(current.file, { ...current, damagedLineCount: 0 }, current.entries.at(-1)?.id ?? null);
		const searchHistory = (query) => history.search(getCurrentSession(), query);
		const readText = (id, page) => history.read(getCurrentSession(), id, page).text;
		return {
			searchHistory,
			readText,
			readEntry: (id, page) => history.read(getCurrentSession(), id, page),
			findHits: (query) => parseHits(searchHistory(query)),
		};
	};
	return { directory, addSession, openHistory };
}

/** Returns lookups over a chain with one earlier session, which `writeSession` populates. */
export function createHistory(writeSession) {
	const chain = createTestChain();
	const session = chain.addSession();
	writeSession(session);
	return { session, ...chain.openHistory() };
}
