// Builds and renders the cards that the terminal shows for dossiers, side task reports and tool results.

import {
	buildSessionContext,
	type ExtensionContext,
	estimateTokens,
	getMarkdownTheme,
	keyHint,
	type SessionEntry,
	type Theme,
} from "@earendil-works/pi-coding-agent";
import {
	Box,
	type Component,
	Container,
	Markdown,
	Spacer,
	Text,
	truncateToWidth,
	wrapTextWithAnsi,
} from "@earendil-works/pi-tui";
import { getHopNumber, listHops } from "../../chain/summary.ts";
import { ParsedDossier } from "../../dossier/parse.ts";
import { summarizeDossier } from "../../dossier/summary.ts";
import {
	ENTRY,
	getEntryData,
	getEntryRecord,
	type HopData,
	isTakeoverMessage,
	joinTextBlocks,
	type ReportData,
} from "../../transcript/pi/entries.ts";
import type { Omissions, StoredRecord } from "../../transcript/record-format.ts";
import { getErrorMessage } from "../../utils/errors.ts";
import { summarizeMarkdown } from "../../utils/markdown.ts";
import {
	estimateTextTokens,
	formatCount,
	formatOmittedCount,
	formatPreview,
	stripControlCharacters,
	sumBy,
} from "../../utils/text.ts";
import { CONFIRM_QUOTE_KEY } from "../session.ts";
import { findSystemMessage } from "../transcript.ts";
import { describeCuts, formatDroppedQuote } from "./card-omissions.ts";
import { formatSizeChange } from "./status.ts";

/** One labelled row of a collapsed card. */
interface CardField {
	readonly label: string;
	/** An array is shown as a bullet list. A field with an empty value is omitted. */
	readonly value: string | readonly string[] | undefined;
	readonly maxLines: number;
	/** Formats the line that replaces the list items that do not fit. Default: "and N more". */
	readonly formatOverflow?: (omittedCount: number) => string;
}

interface Card {
	readonly title: string;
	/** Short texts shown after the title. Falsy items are omitted. */
	readonly facts: readonly (string | false | undefined)[];
	readonly fields: readonly CardField[];
	/** The content of the expanded card. If undefined, the card cannot be expanded. */
	readonly expandedMarkdown?: string;
	/** The agent's last reply, which is shown below the card because the handoff has removed it from the screen. */
	readonly lastReply?: string;
}

export interface CardRenderOptions {
	readonly expanded: boolean;
	readonly theme: Theme;
}

/** In characters. More than a field can show on the widest screen. */
const MAX_TEXT_LENGTH = 1500;

/** Wraps `text` to `width` columns, and truncates it with an ellipsis after `maxLines` lines. */
function wrapText(text: string, width: number, maxLines: number): string[] {
	const lines = wrapTextWithAnsi(formatPreview(text, MAX_TEXT_LENGTH), width);
	if (lines.length <= maxLines) return lines;
	// Pi's `truncateToWidth` inserts an ANSI reset, which would end the card's background color.
	const lastLine = stripControlCharacters(truncateToWidth(`${lines.slice(maxLines - 1).join(" ")}…`, width, "…"));
	return [...lines.slice(0, maxLines - 1), lastLine];
}

/** Renders a field's value in at most `maxLines` lines. Spare lines go to the first list items that need them. */
function renderFieldLines(
	{ value = "", maxLines, formatOverflow = formatOmittedCount }: CardField,
	width: number,
): string[] {
	if (typeof value === "string") return wrapText(value, width, maxLines);
	const visibleItems = value.length > maxLines ? value.slice(0, maxLines - 1) : value;
	let spareLineCount = Math.max(0, maxLines - value.length);
	const itemLines = visibleItems.flatMap((item) => {
		const wrappedLines = wrapText(item, width - 2, 1 + spareLineCount);
		spareLineCount -= wrappedLines.length - 1;
		return wrappedLines.map((line, rowIndex) => `${rowIndex ? " " : "•"} ${line}`);
	});
	return visibleItems.length < value.length
		? [...itemLines, ...wrapText(formatOverflow(value.length - visibleItems.length), width, 1)]
		: itemLines;
}

function createFieldTable(fields: readonly CardField[], theme: Theme): Component {
	const labelWidth = Math.max(...fields.map(({ label }) => label.length)) + 2;
	const renderRows = (width: number): string[] =>
		fields.flatMap((field) =>
			renderFieldLines(field, Math.max(8, width - labelWidth)).map((line, rowIndex) => {
				const label = theme.fg("muted", (rowIndex ? "" : field.label).padEnd(labelWidth));
				return truncateToWidth(label + theme.fg("text", line), width, "");
			}),
		);
	let cachedRender: { width: number; lines: string[] } | undefined;
	return {
		render(width) {
			if (cachedRender?.width !== width) cachedRender = { width, lines: renderRows(width) };
			return cachedRender.lines;
		},
		invalidate() {
			cachedRender = undefined;
		},
	};
}

function formatExpandHint({ expanded, theme }: CardRenderOptions): string {
	const hint = keyHint("app.tools.expand", expanded ? "to collapse" : "to expand");
	return `${theme.fg("muted", "(")}${hint}${theme.fg("muted", ")")}`;
}

/** Renders a card in the colors of Pi's summaries. `hasBox` is false inside a tool result, which has its own box. */
function renderCard(
	{ title, facts, fields, expandedMarkdown, lastReply }: Card,
	options: CardRenderOptions,
	hasBox = true,
): Component {
	const { theme, expanded } = options;
	const box = hasBox ? new Box(1, 1, (text) => theme.bg("customMessageBg", text)) : new Box(0, 0);
	const applyTextColor = (text: string): string => theme.fg("customMessageText", text);
	const heading = [
		theme.fg("customMessageLabel", theme.bold(`[${title}]`)),
		applyTextColor(formatPreview(facts.filter(Boolean).join(" · "), MAX_TEXT_LENGTH)),
		expandedMarkdown === undefined ? "" : formatExpandHint(options),
	];
	box.addChild(new Text(heading.join(" "), 0, 0));
	const nonEmptyFields = fields.filter(({ value }) => value?.length);
	const isExpanded = expanded && expandedMarkdown !== undefined;
	if (isExpanded || nonEmptyFields.length > 0) box.addChild(new Spacer(1));
	box.addChild(
		isExpanded
			? new Markdown(stripControlCharacters(expandedMarkdown), 0, 0, getMarkdownTheme(), { color: applyTextColor })
			: createFieldTable(nonEmptyFields, theme),
	);
	if (!lastReply) return box;
	const container = new Container();
	container.addChild(box);
	container.addChild(new Text(theme.fg("muted", "The agent's last reply before the handoff:"), 1, 1));
	container.addChild(new Markdown(stripControlCharacters(lastReply), 1, 0, getMarkdownTheme()));
	return container;
}

/** The data of the entries that are stored directly before a dossier. */
interface DossierMetadata {
	readonly hop?: HopData;
	readonly record?: StoredRecord;
	/** The note from the teammate who sent the handoff. */
	readonly note?: string;
}

const isMetadataBoundary = (entry: SessionEntry): boolean =>
	entry.type === "message"
		? entry.message.role === "user" || entry.message.role === "assistant"
		: entry.type === "compaction" || isTakeoverMessage(entry);

/** Reads the metadata of the dossier at `entryIndex`. Sessions from release 0.1.0 have no hop entry. */
function readMetadataBefore(entries: readonly SessionEntry[], entryIndex: number): DossierMetadata {
	const precedingEntries = entries.slice(0, entryIndex);
	const metadataEntries = precedingEntries.slice(precedingEntries.findLastIndex(isMetadataBoundary) + 1);
	return {
		hop: listHops(metadataEntries).at(-1),
		note: metadataEntries
			.flatMap((entry) => getEntryData<DossierMetadata>(entry, ENTRY.takenHandoff)?.note ?? [])
			.at(-1),
		record: metadataEntries.flatMap((entry) => getEntryRecord(entry) ?? []).at(-1),
	};
}

/** Enough lines for `MAX_VISIBLE_QUOTE_LENGTH` characters on a narrow screen. */
const MAX_DROPPED_LINES = 12;

function buildOmissionFields(omissions: Omissions): CardField[] {
	const { quotes, maskedValues } = omissions;
	const hint = `Press ${CONFIRM_QUOTE_KEY} to confirm ${quotes.length > 1 ? "one" : "it"} as your own words.`;
	return [
		{ label: "Dropped", value: quotes.map(formatDroppedQuote), maxLines: MAX_DROPPED_LINES },
		{ label: "", value: quotes.length > 0 ? hint : undefined, maxLines: 2 },
		{ label: "Masked", value: maskedValues, maxLines: 3 },
		{ label: "Cut", value: describeCuts(omissions), maxLines: 3 },
	];
}

function buildDossierFields(document: string, { hop, record, note }: DossierMetadata): CardField[] {
	const { task, next: nextStepText } =
		hop?.next === undefined
			? summarizeDossier(new ParsedDossier(document), record)
			: { task: hop.task, next: hop.next };
	const [, label = "Status", text = nextStepText] = /^([\w ]{1,30}): (.*)/s.exec(nextStepText) ?? [];
	const rules = record?.rules.map(({ text, later }) => `${later?.length ? "(amended) " : ""}${text}`);
	return [
		{ label: "Task", value: hop?.task || task, maxLines: 2 },
		{ label: "Note", value: note, maxLines: 3 },
		{ label: "Attached", value: hop?.attachedPaths?.join(", "), maxLines: 2 },
		{
			label: "Rules",
			value: rules,
			maxLines: 5,
			formatOverflow: (omittedCount) => `${formatOmittedCount(omittedCount)}: /sh-rules`,
		},
		{ label: label.replace("Proposed next", "Next"), value: summarizeMarkdown(text), maxLines: 3 },
		...(hop?.omissions ? buildOmissionFields(hop.omissions) : []),
	];
}

/** Estimates the tokens of a context that contains only the system prompt and `dossier`. */
function estimateContextTokens(dossier: string, branch: readonly SessionEntry[]): number {
	const systemMessage = findSystemMessage(branch);
	return (
		(systemMessage ? estimateTokens(systemMessage) : 0) +
		estimateTokens({ role: "user", content: dossier, timestamp: 0 })
	);
}

/**
 * Renders the card of a dossier that is a user message. `originEntryId` is the origin entry before that message.
 * Returns undefined until Pi has stored the message.
 */
export function renderSwitchCard(
	{ sessionManager }: ExtensionContext,
	originEntryId: string,
	options: CardRenderOptions,
): Component | undefined {
	const entries = sessionManager.getEntries();
	const entryIndex = entries.findIndex(({ parentId }) => parentId === originEntryId);
	const entry = entries[entryIndex];
	if (entry?.type !== "message" || entry.message.role !== "user") return undefined;
	const dossier = joinTextBlocks(entry.message.content);
	const metadata = readMetadataBefore(entries, entryIndex);
	const { hop, record } = metadata;
	if (hop?.from) return renderCard(buildTakeoverCard(dossier, metadata), options);
	const tokensAfter = estimateContextTokens(dossier, sessionManager.getBranch(originEntryId));
	const facts = [
		`Hop ${getHopNumber(record)}`,
		hop?.automatic && "automatic",
		hop?.model,
		formatSizeChange(hop?.tokensBefore, tokensAfter),
	];
	const fields = buildDossierFields(dossier, metadata);
	return renderCard(
		{ title: "handoff", facts, fields, expandedMarkdown: dossier, lastReply: record?.lastReply?.text },
		options,
	);
}

/** Renders the card for a compaction. It does not expand, because Pi's compaction box shows the dossier. */
export function renderCompactionCard(
	{ sessionManager }: ExtensionContext,
	hopEntryId: string,
	theme: Theme,
): Component | undefined {
	const branch = sessionManager.getBranch(hopEntryId);
	const compaction = branch.findLast((entry) => entry.type === "compaction");
	if (!compaction) return undefined;
	const [record, hop] = [getEntryRecord(compaction), listHops(branch).at(-1)];
	const fields = buildDossierFields(compaction.summary, { record, hop });
	const { messages } = buildSessionContext(branch);
	const tokensAfter = sumBy(messages, estimateTokens);
	const facts = ["In place", hop?.automatic && "automatic", formatSizeChange(compaction.tokensBefore, tokensAfter)];
	const lastReply = messages.some(({ role }) => role === "assistant") ? undefined : record?.lastReply?.text;
	return renderCard({ title: "handoff", facts, fields, lastReply }, { expanded: false, theme });
}

/**
 * Matches a wrapper tag and its content. The tag must precede the first heading, because the user messages in a dossier
 * may contain such tags.
 */
const FRAMED_DOCUMENT_PATTERN = /^(?:(?!#).*\n)*?<(shelved-handoff|side-task-report|file)\b.*>\n([\s\S]*?)\n<\/\1>/;

/** Returns the document in `message`, without the opening paragraph and wrapper tag that instruct the model. */
function extractDocument(message: string): string {
	const framedText = FRAMED_DOCUMENT_PATTERN.exec(message)?.[2];
	return (framedText ?? message.slice(message.indexOf("\n\n") + 1)).trim();
}

function buildTakeoverCard(message: string, metadata: DossierMetadata): Card {
	const dossier = extractDocument(message);
	const facts = [`From ${metadata.hop?.from ?? "the shelf"}`, formatSizeChange(undefined, estimateTextTokens(message))];
	const fields = buildDossierFields(dossier, metadata);
	return { title: "handoff", facts, fields, expandedMarkdown: dossier, lastReply: metadata.record?.lastReply?.text };
}

function buildTakeoverCardFromSession({ sessionManager }: ExtensionContext, message: string): Card {
	const entries = sessionManager.getEntries();
	const entryIndex = entries.findLastIndex((entry) => {
		const contentSource = entry.type === "message" ? entry.message : entry;
		return "content" in contentSource && joinTextBlocks(contentSource.content) === message;
	});
	// Pi renders a message before storing it. Until then, its metadata is at the end of the session.
	return buildTakeoverCard(message, readMetadataBefore(entries, entryIndex < 0 ? entries.length : entryIndex));
}

/** Renders the card for a `message` that delivers a taken handoff or session. */
export function renderTakeoverCard(ctx: ExtensionContext, message: string, options: CardRenderOptions): Component {
	return renderCard(buildTakeoverCardFromSession(ctx, message), options);
}

/** Renders the card for a side task report. `details` is the message's stored `ReportData`. */
export function renderReportCard(message: string, details: unknown, options: CardRenderOptions): Component {
	const { task, remark, result = "", files = [] } = details as Partial<ReportData>;
	const fields = [
		{ label: "Task", value: task, maxLines: 2 },
		{ label: "Remark", value: remark, maxLines: 2 },
		{ label: "Result", value: summarizeMarkdown(result), maxLines: 5 },
		{ label: "Changed", value: files.join(", "), maxLines: 2 },
	];
	return renderCard(
		{ title: "side task", facts: ["Came back"], fields, expandedMarkdown: extractDocument(message) },
		options,
	);
}

/**
 * Renders a result of the handoff tool. A multi-line result is a card for `take`, and otherwise collapses to its line
 * count. Errors are shown in full.
 */
export function renderToolResult(
	ctx: ExtensionContext,
	text: string,
	{ args, isError }: { args: unknown; isError: boolean },
	options: CardRenderOptions,
): Component {
	const lineCount = text.split("\n").length;
	const isCollapsible = lineCount > 1 && !isError;
	if (isCollapsible && (args as { action?: string }).action === "take")
		return renderCard(buildTakeoverCardFromSession(ctx, text), options, false);
	const { theme, expanded } = options;
	if (isCollapsible && !expanded)
		return new Text(`${theme.fg("muted", formatCount(lineCount, "line"))} ${formatExpandHint(options)}`, 0, 0);
	return new Text(theme.fg("toolOutput", stripControlCharacters(text)), 0, 0);
}

/** Renders the placeholder for a card that failed to render. */
export function renderErrorCard(error: unknown): Component {
	return new Text(`This handoff cannot be shown: ${stripControlCharacters(getErrorMessage(error))}`, 1, 0);
}
