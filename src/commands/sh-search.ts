// /sh-search: searches the chain or the project for the user. It makes no model request and stores nothing.

import type { ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import type { AutocompleteItem } from "@earendil-works/pi-tui";
import { SessionHistory } from "../extension/history.ts";
import type { Host } from "../extension/host.ts";
import type { Session } from "../extension/session.ts";
import { filterCompletions } from "../extension/ui/dialogs.ts";
import { type ActionRow, type ListAction, runList, runPager } from "../extension/ui/list.ts";
import type { HistoryMatch, MatchList } from "../history/matches.ts";
import { limitSessionBytes, MAX_PROJECT_BYTES } from "../history/project.ts";
import type { RedactedText } from "../redaction/redactor.ts";
import { identifyCheckout } from "../shelf/identity.ts";
import { AGENT_PROGRAMS, listRecentSessions } from "../transcript/registry.ts";
import { formatCount } from "../utils/text.ts";

const USAGE = "/sh-search [--project] TEXT";
const MAX_MATCHES = 50;

/** The index of each session's chain, kept for later searches. That of a project is discarded after each search. */
const chainHistories = new WeakMap<Session, SessionHistory>();

/** Parses `args`. `--project` may precede or follow the text, and everything after `--` is text. */
export function parseSearchArguments(args: string): { scope: "chain" | "project"; query: string } {
	const words: string[] = args.match(/\S+/g) ?? [];
	const flagsEnd = words.includes("--") ? words.indexOf("--") : words.length;
	const leadingWords = words.slice(0, flagsEnd).filter((word) => word !== "--project");
	if (leadingWords[0]?.startsWith("--"))
		throw new Error(`Unknown flag ${leadingWords[0]}. Use ${USAGE}, and put -- before text that starts with --.`);
	const query = [...leadingWords, ...words.slice(flagsEnd + 1)].join(" ");
	if (!query) throw new Error(`Type what to search for: ${USAGE}.`);
	return { scope: leadingWords.length < flagsEnd ? "project" : "chain", query };
}

function searchChain(session: Session, query: string): MatchList {
	const history = chainHistories.getOrInsertComputed(session, () => new SessionHistory(session.dataDirectory));
	return history.listMatches(session.ctx, query, MAX_MATCHES);
}

async function searchProject({ ctx, dataDirectory }: Session, query: string): Promise<MatchList> {
	const { root = ctx.cwd } = await identifyCheckout(ctx.cwd);
	const allSessions = listRecentSessions(AGENT_PROGRAMS, root, Number.POSITIVE_INFINITY);
	const sessions = limitSessionBytes(allSessions);
	const result = new SessionHistory(dataDirectory).listMatches(ctx, query, MAX_MATCHES, sessions);
	if (sessions.length === allSessions.length) return result;
	const limitNotice = `Searched only the newest ${sessions.length} of ${allSessions.length} sessions, because one search reads at most ${MAX_PROJECT_BYTES / 1e6} MB.`;
	return { ...result, problems: [limitNotice, ...result.problems] };
}

/** Creates the row of `match`. Its actions result in the text to put into the editor. */
function createMatchRow(ctx: ExtensionCommandContext, match: HistoryMatch): ActionRow<RedactedText | undefined> {
	const insertAction: ListAction<RedactedText> = {
		key: "tui.input.tab",
		label: "put into the editor",
		run: async () => match.readEntry().text,
	};
	const showAction: ListAction<RedactedText | undefined> = {
		key: "tui.select.confirm",
		label: "show in full",
		run: () => runPager(ctx, { title: match.heading, ...match.readEntry(), actions: [insertAction] }),
	};
	return {
		label: match.snippet,
		detail: `${match.date} · ${match.sessionName}`,
		actions: [showAction, insertAction],
		getPreview: () => `${match.heading}\n${match.getExcerpt()}`,
	};
}

/** Runs `/sh-search [--project] TEXT`. */
export async function runCommand(
	args: string,
	ctx: ExtensionCommandContext,
	{ session, inputOrigins }: Host,
): Promise<void> {
	const { scope, query } = parseSearchArguments(args);
	const { matches, sessionCount, problems } =
		scope === "project" ? await searchProject(session, query) : searchChain(session, query);
	if (problems.length > 0) session.notifyUser(problems.join("\n"), "warning");
	const scopeText = `${formatCount(sessionCount, "session")} of this ${scope}`;
	if (matches.length === 0) {
		const advice = scope === "chain" ? ", or add --project to search all of this project's sessions" : "";
		return session.notifyUser(`No match in ${scopeText}. Try other words${advice}.`);
	}
	const title = `${matches.length < MAX_MATCHES ? "Matches" : `The best ${MAX_MATCHES} matches`} in ${scopeText}`;
	if (!ctx.hasUI) {
		const paragraphs = matches.map((match, index) => `${index + 1}. ${match.heading}\n   ${match.getExcerpt()}`);
		return session.notifyUser([`${title}:`, ...paragraphs].join("\n\n"));
	}
	const rows = matches.map((match) => createMatchRow(ctx, match));
	const text = await runList(session, { title, getRows: () => rows });
	if (text === undefined) return;
	// The match may be a tool's or a model's text, which must not grant a permission when the user sends it.
	inputOrigins.markAsPasted(text);
	ctx.ui.pasteToEditor(text);
}

export async function getCompletions(prefix: string): Promise<AutocompleteItem[]> {
	return prefix ? filterCompletions(prefix, [["--project ", "Search all of this project's sessions"]]) : [];
}
