// Applies the user's edits of a dossier to the stored record, from which all later dossiers are built.

import { splitLogicalLines } from "../record/quote-context.ts";
import { getRuleQuotes, verifyRules } from "../record/rules.ts";
import { createDeletion, type LineDeletion } from "../redaction/deletion.ts";
import { Redactor } from "../redaction/redactor.ts";
import { type DeclaredRoles, ROLE_TITLES } from "../templates/roles.ts";
import { mapTexts } from "../transcript/map-texts.ts";
import type { Quote, RecordedMessage, Rule, StoredDeletion, StoredRecord } from "../transcript/record-format.ts";
import type { RenderedDossier } from "./compose.ts";
import { applyDocumentNotes } from "./document-notes.ts";
import { type AddedLine, collectAddedMessages, type DossierDiff, diffDossier } from "./edit-diff.ts";
import { isAttributedQuote, isMessageLine, ParsedDossier, parseMessageNumber, stripLineMarkup } from "./parse.ts";

/**
 * Returns a function that repeats the diff's line edits and line deletions in one of the record's texts. Only the
 * dossier lines for which `isFromText` returns true are considered.
 */
function createLineEditor({ removed }: DossierDiff, isFromText: (line: string) => boolean): (text: string) => string {
	const edits = new Map<string, string | undefined>();
	for (const [line, editedLine] of removed)
		if (isFromText(line)) edits.set(stripLineMarkup(line).trim(), editedLine && stripLineMarkup(editedLine));
	return (text) =>
		text
			.split("\n")
			.flatMap((line) => (line.trim() && edits.has(line.trim()) ? (edits.get(line.trim()) ?? []) : line))
			.join("\n")
			.trim();
}

/**
 * Applies the diff to each message. Deleting a message's `- #N` line deletes the whole message. Edits of a quote that
 * is attributed to the message, under Rules or Allowed, do not change the message.
 */
function applyEditsToMessages(userMessages: readonly RecordedMessage[], changes: DossierDiff): RecordedMessage[] {
	const changedMessageLines = [...changes.removed].filter(([line]) => isMessageLine(line));
	return userMessages.flatMap((message) => {
		const [messageLine, editedLine] =
			changedMessageLines.find(([line]) => parseMessageNumber(line) === message.place) ?? [];
		if (messageLine && editedLine === undefined) return [];
		const isFromText = (line: string): boolean =>
			line === messageLine || (message.text.includes("\n") && !isMessageLine(line));
		const text = createLineEditor(changes, (line) => isFromText(line) && !isAttributedQuote(line))(message.text);
		return text || message.images ? { ...message, text } : [];
	});
}

/**
 * Applies the edits of `ruleLines`, the lines of the Rules section, to the rules. Edits of the messages that they quote
 * have no effect. If a rule is deleted but not its amendments, the first amendment becomes the rule.
 */
function applyEditsToRules(rules: readonly Rule[], changes: DossierDiff, ruleLines: ReadonlySet<string>): Rule[] {
	const applyEdits = createLineEditor(changes, (line) => ruleLines.has(line));
	const editQuote = <QuoteType extends Quote>(quote: QuoteType): QuoteType[] =>
		applyEdits(quote.text) ? [{ ...quote, text: applyEdits(quote.text) }] : [];
	return rules.flatMap(({ later, ...rule }) => {
		const [firstQuote, ...amendments] = [rule, ...(later ?? [])].flatMap(editQuote);
		return firstQuote ? { ...firstQuote, ...(amendments.length > 0 && { later: amendments }) } : [];
	});
}

/**
 * Adds an empty Rules section if the dossier has none, so that the user can add a rule in the editor. It is inserted
 * before Allowed or Journey, or else at the end.
 */
export function ensureRulesSection(markdown: string, roles?: DeclaredRoles): string {
	const dossier = new ParsedDossier(markdown, roles);
	if (dossier.sections.some(({ role }) => role === "rules")) return markdown;
	const ruleLines = [`### ${ROLE_TITLES.rules}`, "None.", ""];
	const nextSection = dossier.sections.find(({ role, title }) => role === "permissions" || title === "Journey");
	if (!nextSection) return [markdown, "", ...ruleLines, ""].join("\n");
	return dossier.format((section) =>
		section === nextSection ? { ...section, headingLines: [...ruleLines, ...section.headingLines] } : section,
	);
}

interface DossierEditResult {
	readonly record: StoredRecord;
	/** The fingerprints of the deleted text, or undefined if no phrase was deleted. */
	readonly deletion: StoredDeletion | undefined;
}

/**
 * Returns the record with the differences between `originalText` and `editedText` applied. Deleted text is removed from
 * the whole record, added text becomes user messages, and text added under Rules is also pinned. The numbered notes
 * become what their lists say. `redactor` learns the record and the deletion.
 */
export function applyDossierEdit(
	{ carried: record, decoratedTexts }: Pick<RenderedDossier, "carried" | "decoratedTexts">,
	originalText: string,
	editedText: string,
	timestamp: number,
	redactor = new Redactor(),
): DossierEditResult {
	const original = new ParsedDossier(originalText, record.roles);
	const changes = diffDossier(original, new ParsedDossier(editedText, record.roles));
	const ruleLines = new Set(original.sections.flatMap(({ role, bodyLines }) => (role === "rules" ? bodyLines : [])));
	const userMessageLines = new Set(record.words.flatMap(({ text }) => text.split("\n").map((line) => line.trim())));
	const lineDeletions = [...changes.removed].flatMap(([line, editedLine = ""]): LineDeletion[] => {
		const isUserText = isMessageLine(line) || userMessageLines.has(stripLineMarkup(line).trim());
		const deletedTexts = editedLine || isUserText ? [] : decoratedTexts.filter((text) => line.includes(text));
		return [stripLineMarkup(line), ...deletedTexts].map((before) => ({
			before,
			after: stripLineMarkup(editedLine),
			isUserText,
		}));
	});
	const deletion = createDeletion(lineDeletions, editedText, timestamp);
	redactor.addRecord(record).addDeletions(deletion ? [deletion] : []);
	const rules = applyEditsToRules(record.rules, changes, ruleLines);
	const keptRuleTexts = new Set(rules.flatMap(getRuleQuotes).map(({ text }) => text));
	const unpinned = record.rules
		.flatMap(getRuleQuotes)
		.flatMap(({ text }) => (keptRuleTexts.has(text) ? [] : { text, place: record.places }));
	const notes = mapTexts(
		record.notes,
		createLineEditor(changes, () => true),
	);
	const editedRecord = mapTexts(
		{
			...record,
			notes,
			words: applyEditsToMessages(record.words, changes),
			rules,
			unpinned: [...record.unpinned, ...unpinned],
		},
		(text) => (deletion ? redactor.redactText(text) : text),
	);

	const isEditedRuleLine = ({ originalLine }: AddedLine): boolean =>
		originalLine !== undefined && ruleLines.has(originalLine) && originalLine.startsWith(">");
	const isEditedMessageLine = ({ originalLine }: AddedLine): boolean =>
		originalLine !== undefined && userMessageLines.has(originalLine.trim());
	const addedMessages = collectAddedMessages(
		changes.added.filter((line) => !isEditedRuleLine(line) && !isEditedMessageLine(line)),
		lineDeletions,
		record.places,
	).map(({ message, isRule }) => ({
		message: { ...message, text: redactor.addUserText(message.text).redactText(message.text) },
		isRule,
	}));
	let pinnedRules: readonly Rule[] = editedRecord.rules;
	for (const { message } of addedMessages.filter(({ isRule }) => isRule)) {
		const quoteLines = splitLogicalLines(message.text).map(({ text }) => `> ${text.replaceAll("\n", " ")}`);
		pinnedRules = verifyRules(quoteLines.join("\n"), { words: [message], rules: pinnedRules, unpinned: [] }).pinned;
	}
	const { numbered } = applyDocumentNotes(record, editedText, timestamp);
	return {
		deletion,
		record: {
			...editedRecord,
			numbered: mapTexts(numbered, redactor.redactText),
			places: record.places + addedMessages.length,
			words: [...editedRecord.words, ...addedMessages.map(({ message }) => message)],
			rules: pinnedRules,
			...redactor.getRecordFields(),
		},
	};
}
