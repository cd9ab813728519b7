// Renders a handoff's untrusted Markdown: the whole dossier, and the summary with which the detail pane begins.

import { createContext, Script } from "node:vm";
import { raw } from "hono/html";
import { Marked, type MarkedExtension } from "marked";
import { isMessageLine, ParsedDossier, type ParsedSection, stripLineMarkup } from "../../dossier/parse.ts";
import { normalizeHeading, REQUIRED_HEADINGS } from "../../utils/markdown.ts";
import { stripControlCharacters } from "../../utils/text.ts";
import { html, type Markup } from "./page.ts";

const escapeHtml = (text: string): string => `${html`${text}`}`;
const renderVerbatim = (text: string): string => `<p class="verbatim">${escapeHtml(text.trimEnd())}</p>`;
const stripQuoteMarkers = (quote: string): string => quote.replace(/^ {0,3}> ?/gm, "");
const disableTokenizer = (): undefined => undefined;

/** Matches asterisks around whole words. Any other asterisk is more likely an operator or part of a glob. */
const EMPHASIS_PATTERN = /^(\*\*?)(?=[\p{L}\p{N}`["])[^*\n]{1,500}(?<![\s/])\1(?![\p{L}\p{N}*])/u;

// Raw HTML becomes plain text. So do images, because loading one would contact another host. The syntax that would
// remove characters from a path, a formula or a regular expression is disabled, and a quote is always verbatim.
const BASE_EXTENSION: MarkedExtension = {
	breaks: true,
	tokenizer: {
		html: disableTokenizer,
		tag: disableTokenizer,
		def: disableTokenizer,
		del: disableTokenizer,
		escape: disableTokenizer,
		// `false` selects the default tokenizer.
		emStrong: (source, _, previousCharacter = "") =>
			previousCharacter.trim() === "" && EMPHASIS_PATTERN.test(source) ? false : undefined,
	},
	renderer: {
		text: (token) => ("tokens" in token && token.tokens ? false : escapeHtml(token.raw)),
		br: ({ raw }) => `${escapeHtml(raw.trim())}<br>`,
		blockquote: ({ raw }) => `<blockquote>${renderVerbatim(stripQuoteMarkers(raw))}</blockquote>`,
		image: ({ raw }) => escapeHtml(raw),
		link({ href, tokens, raw }) {
			if (!/^https?:\/\//i.test(href)) return escapeHtml(raw);
			return `<a href="${escapeHtml(href)}" rel="noreferrer">${this.parser.parseInline(tokens)}</a>`;
		},
	},
};

const proseMarkdown = new Marked(BASE_EXTENSION);
/** Renders only the blocks, for sections in which a dossier has the user's text without any escaping. */
const verbatimMarkdown = new Marked(BASE_EXTENSION, {
	renderer: {
		paragraph: ({ raw }) => renderVerbatim(raw),
		listitem: ({ raw }) => `<li>${renderVerbatim(raw.replace(/^\s*\S+ ?/, ""))}</li>`,
	},
});

// The parser runs through `node:vm`, which is the only way to apply a timeout to synchronous code.
const parseContext = createContext();
const PARSE_SCRIPT = new Script("parse()");
const PARSE_TIMEOUT_MS = 2000;

/** Calls `render` with the parsed `document`. Returns undefined if it fails or times out. */
function tryRender<Result>(document: string, render: (dossier: ParsedDossier) => Result): Result | undefined {
	try {
		parseContext.parse = () => render(new ParsedDossier(stripControlCharacters(document)));
		return PARSE_SCRIPT.runInContext(parseContext, { timeout: PARSE_TIMEOUT_MS });
	} catch {
		// Deep nesting can overflow the parser's stack or take minutes. One document must not break the page.
		return undefined;
	}
}

const OPENING_TITLE = "Handoff";
const MESSAGES_TITLE = "The user's words";
const LAST_EXCHANGE_TITLE = "Last exchange";
const VERBATIM_TITLE_KEYS = new Set([OPENING_TITLE, MESSAGES_TITLE, LAST_EXCHANGE_TITLE].map(normalizeHeading));
const REQUIRED_TITLE_KEYS = new Set(REQUIRED_HEADINGS.map(normalizeHeading));

function renderSection({ key, role, headingLines, bodyLines }: ParsedSection): string {
	const isVerbatim = role === "rules" || role === "permissions" || VERBATIM_TITLE_KEYS.has(key);
	const markdown = [...headingLines, ...bodyLines].join("\n");
	return (isVerbatim ? verbatimMarkdown : proseMarkdown).parse(markdown, { async: false });
}

/** Returns the text of the first block of `markdown`, without its code fence or quote markers. */
function readFirstBlock(markdown: string): string {
	const [block] = proseMarkdown.lexer(markdown);
	if (block?.type === "code") return block.text;
	return block?.type === "blockquote" ? stripQuoteMarkers(block.raw) : (markdown.split("\n", 1)[0] ?? "");
}

/** Returns the first of the user's messages in `dossier`, or "". */
function readFirstMessage(dossier: ParsedDossier): string {
	const lines = dossier.findSection(MESSAGES_TITLE)?.bodyLines ?? [];
	const index = lines.findIndex(isMessageLine);
	return index < 0 ? "" : stripLineMarkup(lines[index] ?? "") || readFirstBlock(lines.slice(index + 1).join("\n"));
}

/** Returns the text under the required heading `title`, including its subsections. */
function readPart(dossier: ParsedDossier, title: string): string {
	const section = dossier.findSection(title);
	if (!section) return "";
	const laterSections = dossier.sections.slice(dossier.sections.indexOf(section) + 1);
	const endIndex = laterSections.findIndex((other) => REQUIRED_TITLE_KEYS.has(other.key));
	const subsections = laterSections.slice(0, endIndex < 0 ? undefined : endIndex);
	return [dossier.getNote(title), ...subsections.flatMap(({ bodyLines }) => bodyLines)].join("\n").trim();
}

/** A field of the summary is cut to this many lines before it is parsed. CSS shows fewer, with an ellipsis. */
const MAX_FIELD_LINES = 12;

/** Returns the label and the HTML of each field of the summary. The HTML is "" if the dossier lacks the field. */
function getSummaryFields(dossier: ParsedDossier): [label: string, content: string][] {
	const renderProse = (markdown: string): string =>
		proseMarkdown.parse(markdown.split("\n", MAX_FIELD_LINES).join("\n"), { async: false });
	const renderNote = (title: string): string => renderProse(dossier.getNote(title));
	const renderUserText = (text: string): string => text && renderVerbatim(text);
	// In a dossier from a template, the text directly under a required heading is an instruction for the model.
	const isFromTemplate = dossier.findSection(MESSAGES_TITLE) !== undefined;
	const renderPart = (title: string): string => (isFromTemplate ? "" : renderProse(readPart(dossier, title)));
	const task =
		renderUserText(readFirstBlock(dossier.goal)) ||
		renderNote("Task") ||
		renderUserText(readFirstMessage(dossier)) ||
		renderPart("Start & intent");
	const state = renderNote("State") || renderPart("Current state") || renderNote("Git") || renderNote("Files");
	const nextStep = renderNote("Next step") || renderNote("Plan") || renderPart("What's left");
	return [
		["Task", task],
		["State", state],
		nextStep
			? ["Next step", nextStep]
			: [LAST_EXCHANGE_TITLE, verbatimMarkdown.parse(dossier.getNote(LAST_EXCHANGE_TITLE), { async: false })],
		["Open questions", renderNote("Open questions")],
	];
}

/** Renders the task, the state, the next step and the open questions. Omits those that `document` does not have. */
export function renderSummary(document: string): Markup {
	const fields = (tryRender(document, getSummaryFields) ?? []).filter(([, content]) => content);
	return html`<dl>${fields.map(([label, content]) => html`<dt>${label}</dt><dd class="prose" dir="auto">${raw(content)}</dd>`)}</dl>`;
}

/**
 * Converts `document` to HTML. The opening of a dossier addresses the model, so it is collapsed unless it has a goal.
 * Falls back to preformatted text if parsing fails or times out.
 */
export function renderDocument(document: string): string {
	const renderSections = (dossier: ParsedDossier): string => {
		const opening = dossier.findSection(MESSAGES_TITLE) && dossier.findSection(OPENING_TITLE);
		const sections = dossier.sections.map((section) =>
			section === opening
				? `<details${dossier.goal && " open"}><summary>Introduction for the agent</summary>${renderSection({ ...section, headingLines: [] })}</details>`
				: renderSection(section),
		);
		return sections.join("");
	};
	return tryRender(document, renderSections) ?? `<pre>${escapeHtml(stripControlCharacters(document))}</pre>`;
}
