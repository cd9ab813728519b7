// /sh-chain: lists the sessions of the chain and switches to one of them.

import { existsSync } from "node:fs";
import { setImmediate as nextTick } from "node:timers/promises";
import {
	DynamicBorder,
	type ExtensionCommandContext,
	type ExtensionContext,
	getSelectListTheme,
	keyHint,
} from "@earendil-works/pi-coding-agent";
import { type AutocompleteItem, SelectList, truncateToWidth } from "@earendil-works/pi-tui";
import type { ChainGraph } from "../chain/graph.ts";
import type { SessionSummary } from "../chain/summary.ts";
import { buildChainTable, type ChainTable, type ChainTableRow } from "../chain/table.ts";
import { createChainGraph } from "../extension/chain.ts";
import type { Host } from "../extension/host.ts";
import { createCurrentRedactor } from "../extension/redaction.ts";
import type { Session } from "../extension/session.ts";
import { filterCompletions, selectChoice } from "../extension/ui/dialogs.ts";
import { formatPreview } from "../utils/text.ts";

const MAX_VISIBLE_ROWS = 14;

const formatChainRow = ({ metrics, title }: ChainTableRow): string => `${metrics}  ${title}`;

/** Shows `table` as a scrolling list. Resolves to the index of the selected row, or -1 on cancel. */
function selectRowInTerminal(
	{ ui }: ExtensionContext,
	title: string,
	table: ChainTable,
	initialIndex: number,
): Promise<number> {
	return ui.custom<number>((tui, theme, _keys, done) => {
		const items = table.rows.map((row, index) => ({ value: `${index}`, label: formatChainRow(row) }));
		const visibleRowCount = Math.max(3, Math.min(MAX_VISIBLE_ROWS, tui.terminal.rows - 12));
		const list = new SelectList(items, visibleRowCount, getSelectListTheme(), {
			truncatePrimary: ({ text, maxWidth }) => truncateToWidth(text, maxWidth, "…"),
		});
		list.setSelectedIndex(initialIndex);
		list.onSelect = ({ value }) => done(Number(value));
		list.onCancel = () => done(-1);
		const border = new DynamicBorder((line) => theme.fg("border", line));
		const keyHints = `${keyHint("tui.select.confirm", "go there")}  ${keyHint("tui.select.cancel", "stay")}`;
		return {
			render(width) {
				const formatLine = (line: string): string => truncateToWidth(`  ${line}`, width, "…");
				return [
					...border.render(width),
					formatLine(theme.fg("accent", theme.bold(title))),
					formatLine(theme.fg("muted", table.header)),
					...list.render(width),
					formatLine(table.totals),
					formatLine(keyHints),
					...border.render(width),
				];
			},
			invalidate: () => list.invalidate(),
			handleInput(data) {
				list.handleInput(data);
				tui.requestRender();
			},
		};
	});
}

/** Lets the user select a session. The terminal list preselects `initialSession`. Undefined on cancel. */
async function selectSession(
	ctx: ExtensionContext,
	title: string,
	table: ChainTable,
	initialSession: SessionSummary | undefined,
): Promise<SessionSummary | undefined> {
	const initialIndex = table.rows.findIndex(({ session }) => session === initialSession);
	if (ctx.mode === "tui") return table.rows[await selectRowInTerminal(ctx, title, table, initialIndex)]?.session;
	// An RPC client returns the text of the selected line, so duplicate lines get a number.
	const lines = table.rows
		.map(formatChainRow)
		.map((line, index, allLines) => (allLines.indexOf(line) < index ? `${line} (${index + 1})` : line));
	const choice = await selectChoice(ctx.ui, [title, table.totals, table.header].join("\n"), lines);
	return table.rows[lines.indexOf(choice ?? "")]?.session;
}

const DIRECTIONS = [
	["back", "Go to the session that this one came from"],
	["next", "Go to the session that the work continued in"],
	["last", "Go to the newest session of the chain"],
] as const;

async function selectFromChain(session: Session, graph: ChainGraph): Promise<SessionSummary | undefined> {
	const sessions: SessionSummary[] = [];
	for (const summary of graph.traverse()) {
		sessions.push(summary);
		// Yield to the event loop, so that the terminal stays responsive while a long chain is read.
		await nextTick();
	}
	if (!session.isOpen) return undefined;
	const table = buildChainTable(sessions, createCurrentRedactor(session), graph.current);
	if (sessions.length === 1)
		session.notifyUser("This session has no earlier or later sessions. They appear here after a handoff with /sh.");
	else if (!session.ctx.hasUI)
		session.notifyUser([table.header, ...table.rows.map(formatChainRow), table.totals].join("\n"));
	else return selectSession(session.ctx, "The chain of sessions", table, graph.current);
	return undefined;
}

function selectPredecessor(session: Session, graph: ChainGraph): SessionSummary | undefined {
	const predecessor = graph.findPredecessor(graph.current);
	if (!predecessor) session.notifyUser("No session came before this one.");
	return predecessor;
}

async function selectSuccessor(session: Session, graph: ChainGraph): Promise<SessionSummary | undefined> {
	const successors = graph.getPreferredSuccessors(graph.current);
	if (successors.length === 0) session.notifyUser("No session came after this one.");
	if (successors.length < 2 || !session.ctx.hasUI) return successors.at(-1);
	return selectSession(
		session.ctx,
		"The work continued in more than one session",
		buildChainTable(successors, createCurrentRedactor(session)),
		successors.at(-1),
	);
}

function selectNewest(session: Session, graph: ChainGraph): SessionSummary {
	const newest = graph.findNewestDescendant(graph.current);
	if (newest === graph.current) session.notifyUser("No session came after this one.");
	return newest;
}

/** Runs `/sh-chain [back|next|last]`. */
export async function runCommand(args: string, ctx: ExtensionCommandContext, host: Host): Promise<void> {
	const selectTarget = new Map(
		Object.entries({ "": selectFromChain, back: selectPredecessor, next: selectSuccessor, last: selectNewest }),
	).get(args.toLowerCase());
	if (!selectTarget)
		throw new Error(`/sh-chain takes back, next, last or no argument, not "${formatPreview(args, 40)}".`);
	if (args) host.assertNoHandoff();
	const graph = createChainGraph(ctx);
	const target = await selectTarget(host.session, graph);
	if (!target || target === graph.current || !host.session.isOpen) return;
	// Check the target first, because Pi exits if a session switch fails.
	const errorReason =
		target.unreadableReason ??
		(existsSync(target.cwd) ? undefined : `its working directory ${target.cwd} does not exist`);
	if (errorReason) throw new Error(`That session cannot be opened: ${errorReason} (${target.file}).`);
	await ctx.switchSession(target.file);
}

export async function getCompletions(prefix: string): Promise<AutocompleteItem[]> {
	// No completions for an empty prefix: an open list would consume the Enter key that submits the command.
	return prefix.trim() ? filterCompletions(prefix.trim(), DIRECTIONS) : [];
}
