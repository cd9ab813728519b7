// Verifies the writer's quotes under Rules and Allowed against the user's messages, and maintains the pinned rules.

import { hasRemovalMarker } from "../redaction/redactor.ts";
import type { Quote, RecordedMessage, Rule, StoredRecord } from "../transcript/record-format.ts";
import type { Turn } from "../transcript/types.ts";
import { formatPreview, getWordKeys } from "../utils/text.ts";
import { hasCutMarker } from "../utils/truncate.ts";
import { findSentenceRanges, type QuoteExtent } from "./quote-context.ts";
import { containsAllSentences, findQuote } from "./quote-match.ts";
import { hasTrailingQuestion, isToolAnswer } from "./user-messages.ts";

/** A line that the writer attributes to the user. */
interface Citation {
	readonly text: string;
	/** True if the writer marked the line as a quotation. */
	readonly isQuoted: boolean;
	/** True if the line follows "later the user said:". */
	readonly isAmendment: boolean;
	/** The writer's explanation, from a `means:` line after the quote. */
	reading?: string;
}

const AMENDMENT_PREFIX_PATTERN = /^[>\s*_(]*later,? the user (?:said|wrote)[*_:\s]*/i;
const INLINE_AMENDMENT_PATTERN = /(?<=[\p{L}\p{N}].*)[ \t]+[(—–-]*[ \t]*(?=later,? the user (?:said|wrote):)/giu;
const READING_PATTERN = /(?:^[>\s*_(]*|\s+[(—–][ *_]*)means:[*_\s]*(.*?)[)*_`\s]*$/i;
const MAX_READING_LENGTH = 200;
const BULLET_PATTERN = /^\s*(?:[-*+•]|\d+[.)])\s+/;

/** These are matched against a note's letters, without its spaces and punctuation. */
const EMPTY_NOTE_PATTERNS = [
	/^(?:na|keine?|aucune?|ningun[oa]|nenhuma?|nessun[oa]|geen|brak|yok|нет|немає|없음|暂?无|無|没有|(?:特に)?なし|لايوجد)?$/i,
	/^(?:(?:none|nothing)(?:new)?|no(?:new)?(?:decisions|findings|steps|rules|permissions))(?:yet|(?:in)?thissession)?$/i,
];

/** Returns true if `note` is blank or is a placeholder such as "None.", in any of several languages. */
export function isEmptyNote(note: string): boolean {
	const letters = note.replace(/[^\p{L}\p{N}\p{Extended_Pictographic}]/gu, "");
	return EMPTY_NOTE_PATTERNS.some((pattern) => pattern.test(letters));
}

/** Splits `section` into citations, removing bullets, `>` markers and amendment prefixes. */
function parseCitationLines(section: string): Citation[] {
	const citations: Citation[] = [];
	let isAmendment = false;
	for (const rawLine of section.replace(INLINE_AMENDMENT_PATTERN, "\n").split("\n")) {
		// The notes request shows the format in backticks, which some writers copy.
		let text = rawLine
			.replace(BULLET_PATTERN, "")
			.trim()
			.replace(/^(`|\*\*)((?:>|later).*)\1$/i, "$2");
		const [readingText = "", reading] = READING_PATTERN.exec(text.replace(/^`/, " ")) ?? [];
		text = text.slice(0, text.length - readingText.length);
		isAmendment ||= AMENDMENT_PREFIX_PATTERN.test(text);
		text = text.replace(AMENDMENT_PREFIX_PATTERN, "");
		const isQuoted = isAmendment || /^[>"“„«「『]/.test(text);
		text = text.replace(/^[>\s]+/, "").replace(BULLET_PATTERN, "");
		if (!isEmptyNote(text)) {
			citations.push({ text, isQuoted, isAmendment });
			isAmendment = false;
		}
		const citation = citations.at(-1);
		if (citation && reading) citation.reading = formatPreview(reading, MAX_READING_LENGTH);
	}
	return citations;
}

/**
 * Finds a citation in `messages`: first verbatim, then without a trailing parenthesized remark, then only the text
 * inside its quotation marks.
 */
function findCitedQuote(
	{ text, isQuoted }: Citation,
	messages: readonly RecordedMessage[],
	extent: QuoteExtent,
): Quote | undefined {
	// An unquoted line of one or two words could match a message by chance.
	if (!isQuoted && getWordKeys(text).length < 3) return undefined;
	const textWithoutRemark = text.replace(/\s*[(（][^()（）]*[)）]$/, "");
	for (const variant of new Set([
		text,
		textWithoutRemark,
		/^["“„«「『](.+)["”“»」』]/.exec(textWithoutRemark)?.[1] ?? textWithoutRemark,
	])) {
		const quote = findQuote(variant, messages, extent);
		if (quote) return quote;
	}
	return undefined;
}

/**
 * Returns `citation` without the writer's attribution, as in `User said: "…"` or `… — first message`, if the rest is
 * whole sentences of the user's. Not for a permission, whose annotation may say that it is used up.
 */
function stripAttribution(citation: Citation, messages: readonly RecordedMessage[]): Citation {
	if (findCitedQuote(citation, messages, "sentence")) return citation;
	const text = /["“„«「『](.+)["”“»」』]/.exec(citation.text)?.[1] ?? citation.text.replace(/ [—–] .*/, "");
	const quote = findQuote(text, messages, "sentence");
	return quote && containsAllSentences(text, quote.text) ? { ...citation, text, isQuoted: true } : citation;
}

/** Parses `section`. A line that matches only sentence by sentence is split, because it joins separate statements. */
function parseCitations(section: string, messages: readonly RecordedMessage[]): Citation[] {
	return parseCitationLines(section).flatMap((citation) => {
		const sentences = findSentenceRanges(citation.text).map((range) => ({
			...citation,
			text: citation.text.slice(...range).trim(),
		}));
		const isFound = (candidate: Citation): boolean => findCitedQuote(candidate, messages, "sentence") !== undefined;
		return sentences.length > 1 && !isFound(citation) && sentences.every(isFound) ? sentences : citation;
	});
}

type PinState = Pick<StoredRecord, "rules" | "unpinned">;

/** Returns `rule` followed by its amendments. */
export const getRuleQuotes = (rule: Rule): Quote[] => [rule, ...(rule.later ?? [])];

const getRuleTexts = (rule: Rule): string[] => getRuleQuotes(rule).map(({ text }) => text);

/** Applies the user's pin, reword and unpin operations in `turns` to `previousState`. */
export function applyPinTurns(turns: readonly Turn[], previousState: PinState): PinState {
	let [rules, unpinned] = [previousState.rules, previousState.unpinned];
	for (const turn of turns) {
		if (turn.type !== "pinned" && turn.type !== "unpinned") continue;
		const { id, text, messageNumber } = turn;
		const removedText = turn.type === "unpinned" ? text : turn.replaces;
		const removedRule = rules.find((rule) => rule.text === removedText);
		if (removedText !== undefined)
			unpinned = [
				...unpinned,
				...(removedRule ? getRuleTexts(removedRule) : [removedText]).map((unpinnedText) => ({
					text: unpinnedText,
					place: messageNumber,
				})),
			];
		// A new rule sorts after all messages so far. A reworded rule keeps its `place`, and thus its position in the list.
		const addedRules: Rule[] =
			turn.type === "pinned" ? [{ id, place: removedRule?.place ?? messageNumber + 1, kind: "pinned", text }] : [];
		rules = removedRule
			? rules.flatMap((rule) => (rule === removedRule ? addedRules : rule))
			: [...rules, ...addedRules];
	}
	return { rules, unpinned };
}

/** A line under Rules or Allowed that failed verification. */
export interface UnverifiedQuote {
	readonly text: string;
	/** Shown in the dossier. */
	readonly reason: string;
}

/** The result of `verifyRules`. */
export interface CheckedRules {
	/** All pinned rules, including those that were pinned earlier. */
	readonly pinned: readonly Rule[];
	readonly unverified: readonly UnverifiedQuote[];
}

/** The result of `verifyPermissions`. */
export interface CheckedPermissions {
	readonly allowed: readonly Quote[];
	readonly unverified: readonly UnverifiedQuote[];
}

const NOT_FOUND_REASON = "not the user's words";

/** Returns the reason why the quote cannot be attributed to the user, or undefined if it can. */
function findAuthorshipProblem({ pasted, reworded, kind, dialog, elsewhere }: Quote): string | undefined {
	if (pasted) return "only in pasted material";
	if (reworded) return "partly a model's words";
	// Release 0.1.0 classified a result as an answer by its tool's name alone.
	const isUnconfirmedAnswer = kind === "answer" && !dialog && !elsewhere;
	return kind === "unknown" || isUnconfirmedAnswer ? "only in a message of unknown origin" : undefined;
}

/** Returns the reason why `quote` cannot grant a permission, or undefined if it can. */
function findPermissionProblem(quote: Quote): string | undefined {
	if (quote.elsewhere) return "said to another program's agent, so it grants nothing here";
	return (
		findAuthorshipProblem(quote) ??
		(hasCutMarker(quote.text) || hasRemovalMarker(quote.text) ? "a part of its paragraph is cut" : undefined)
	);
}

/** Verifies the Allowed `section` against `messages`. Each permission is expanded to its paragraph. */
export function verifyPermissions(section: string, messages: readonly RecordedMessage[]): CheckedPermissions {
	const allowed = new Map<string, Quote>();
	const unverified = new Map<string, string>();
	for (const citation of parseCitations(section, messages)) {
		const quote = findCitedQuote(citation, messages, "paragraph");
		const reason = quote ? findPermissionProblem(quote) : NOT_FOUND_REASON;
		// A rejected quote is reported as one sentence, in the user's wording if it was found.
		if (reason)
			unverified.set((quote && findCitedQuote(citation, messages, "sentence")?.text) ?? citation.text, reason);
		else if (quote) allowed.set(`${quote.id} ${quote.text}`, quote);
	}
	return {
		allowed: [...allowed.values()],
		unverified: Array.from(unverified, ([text, reason]) => ({ text, reason })),
	};
}

/**
 * Removes `after` unless the quote is the answer to a question, that is, the start of the message that followed one.
 */
function toRuleQuote({ after, ...quote }: Quote, messages: readonly RecordedMessage[]): Quote {
	const startsMessage = messages.findLast(({ id }) => id === quote.id)?.text.startsWith(quote.text);
	return after && (isToolAnswer(quote) || (startsMessage && hasTrailingQuestion(after))) ? { ...quote, after } : quote;
}

/**
 * Returns true if `outer` has all sentences of `inner`. Quotes from different messages must have the same sentences.
 */
const includesQuote = (outer: Quote, inner: Quote): boolean =>
	containsAllSentences(outer.text, inner.text) &&
	(outer.id === inner.id || containsAllSentences(inner.text, outer.text));

/** A mutable list of pinned rules that merges duplicate and overlapping quotes. */
class PinnedRules {
	readonly rules: Rule[];

	constructor(rules: readonly Rule[]) {
		this.rules = [...rules];
	}

	/** Adds `quote` as a rule, or merges it into a matching rule. Returns the index of that rule. */
	pin(quote: Quote): number {
		const amendedIndex = this.rules.findIndex(({ later }) =>
			later?.some((ruleQuote) => ruleQuote.id === quote.id && includesQuote(ruleQuote, quote)),
		);
		const ruleIndex =
			amendedIndex >= 0
				? amendedIndex
				: this.rules.findIndex((rule) => includesQuote(rule, quote) || includesQuote(quote, rule));
		const rule = this.rules[ruleIndex];
		if (!rule) return this.rules.push(quote) - 1;
		if (amendedIndex >= 0) return ruleIndex;
		if (rule.id === quote.id)
			this.rules[ruleIndex] = containsAllSentences(rule.text, quote.text) ? rule : { ...rule, ...quote };
		// A restated rule overrides its earlier amendments, so it is appended as the newest amendment.
		else if (quote.place > rule.place && rule.later) this.amend(ruleIndex, quote);
		else if (quote.place > rule.place && !quote.pasted) this.rules[ruleIndex] = quote;
		return ruleIndex;
	}

	/** Adds `quote` as an amendment unless the rule already contains it. Replaces amendments that `quote` contains. */
	amend(ruleIndex: number, quote: Quote): void {
		const rule = this.rules[ruleIndex] as Rule;
		const amendments = rule.later ?? [];
		if (
			[rule, ...amendments].some(
				(ruleQuote) => ruleQuote.id === quote.id && containsAllSentences(ruleQuote.text, quote.text),
			)
		)
			return;
		const otherAmendments = amendments.filter(
			(ruleQuote) => !(ruleQuote.id === quote.id && containsAllSentences(quote.text, ruleQuote.text)),
		);
		this.rules[ruleIndex] = { ...rule, later: [...otherAmendments, quote].sort((a, b) => a.place - b.place) };
	}
}

/**
 * Verifies the Rules `section` against the record's messages and merges the verified quotes into its pinned rules. A
 * rule that the user unpinned can be pinned again only from a later message.
 */
export function verifyRules(section: string, record: Pick<StoredRecord, "words" | "rules" | "unpinned">): CheckedRules {
	const pinnedRules = new PinnedRules(record.rules);
	const unverified: UnverifiedQuote[] = [];
	// Pinned rules are searched too: their messages may have been dropped, and manually pinned rules have none.
	const pinnedQuotes = record.rules.flatMap(getRuleQuotes);
	const messages = [...pinnedQuotes, ...record.words];
	const getTextsUnpinnedSince = ({ place }: Quote): string[] =>
		record.unpinned.flatMap((unpinned) => (unpinned.place >= place ? unpinned.text : []));
	const isPinned = (quote: Quote): boolean => pinnedQuotes.some((rule) => includesQuote(rule, quote));
	// The rule to which an amendment applies. If only one rule is pinned, a writer may give just the amendment.
	let currentRuleIndex = record.rules.length === 1 ? 0 : undefined;
	for (const line of parseCitations(section, messages)) {
		const citation = stripAttribution(line, messages);
		// An amendment can relax a rule, so like a permission it is expanded to the paragraph with its conditions.
		const quote = findCitedQuote(citation, messages, citation.isAmendment ? "paragraph" : "sentence");
		const unpinnedTexts = quote && !isPinned(quote) ? getTextsUnpinnedSince(quote) : [];
		if (!citation.isAmendment) currentRuleIndex = undefined;
		if (!quote) unverified.push({ text: citation.text, reason: NOT_FOUND_REASON });
		else if (unpinnedTexts.some((text) => containsAllSentences(text, quote.text))) continue;
		else if (citation.isAmendment) {
			const ruleIndex = currentRuleIndex ?? -1;
			const isAfterRule = quote.place >= (pinnedRules.rules[ruleIndex]?.place ?? Number.POSITIVE_INFINITY);
			// Whoever stated a rule can amend it, even if it is unknown whether that was the user.
			const hasSameOrigin =
				quote.kind === "unknown" && !quote.pasted && pinnedRules.rules[ruleIndex]?.kind === "unknown";
			const reason = hasSameOrigin && isAfterRule ? undefined : findAuthorshipProblem(quote);
			if (reason)
				unverified.push({ text: findCitedQuote(citation, messages, "sentence")?.text ?? citation.text, reason });
			else if (isAfterRule) pinnedRules.amend(ruleIndex, toRuleQuote(quote, messages));
			else pinnedRules.pin(toRuleQuote(quote, messages));
		} else if (unpinnedTexts.some((text) => containsAllSentences(quote.text, text)))
			unverified.push({ text: citation.text, reason: "it holds a rule that the user unpinned" });
		else {
			currentRuleIndex = pinnedRules.pin(toRuleQuote(quote, messages));
			const rule = pinnedRules.rules[currentRuleIndex] as Rule;
			if (citation.reading) pinnedRules.rules[currentRuleIndex] = { ...rule, reading: citation.reading };
		}
	}
	return { pinned: pinnedRules.rules.sort((a, b) => a.place - b.place), unverified };
}
