// /sh-notes: one list of the pinned rules and the numbered notes, and subcommands that add, edit and drop a note.

import type { ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import type { AutocompleteItem } from "@earendil-works/pi-tui";
import { collectNumberedNotes } from "../dossier/collect-notes.ts";
import type { Host } from "../extension/host.ts";
import { createCurrentRedactor, redactCompletions } from "../extension/redaction.ts";
import { getCurrentTranscript } from "../extension/transcript.ts";
import { filterCompletions } from "../extension/ui/dialogs.ts";
import { type ActionRow, runList } from "../extension/ui/list.ts";
import { buildRecord } from "../record/build.ts";
import { filterNoteList, formatNoteLine, MAX_NOTE_LENGTH, type NumberedNotes } from "../record/numbered-notes.ts";
import { type Redact, redactEach } from "../redaction/redactor.ts";
import { LIST_ROLES, ROLE_TITLES } from "../templates/roles.ts";
import { ENTRY, type NoteEditData } from "../transcript/pi/entries.ts";
import type { NumberedNote } from "../transcript/record-format.ts";
import { sanitizeNoteMarkdown } from "../utils/markdown.ts";
import { collapseWhitespace, formatDate, formatPreview } from "../utils/text.ts";
import { createRuleRows } from "./sh-rules.ts";

const USAGE = "/sh-notes add TEXT, edit ID [TEXT] or drop ID";
/** Matches the optional start of `add`'s text that selects a list, as in "Plan: …". */
const LIST_PREFIX_PATTERN = /^(?:(decision|finding|plan)s?:\s*)?/i;

const readNotes = ({ session }: Host): NumberedNotes =>
	collectNumberedNotes(getCurrentTranscript(session.ctx).turns).notes;

/** Stores the change in the session, and tells the agent, whose context may still have the old entry. */
function storeNoteEdit(host: Host, id: string, rawText: string | undefined): void {
	host.assertNoHandoff();
	if (rawText && rawText.length > MAX_NOTE_LENGTH)
		throw new Error(`The note has ${rawText.length} characters, and the limit is ${MAX_NOTE_LENGTH}. Shorten it.`);
	const { session } = host;
	const text = rawText && sanitizeNoteMarkdown(createCurrentRedactor(session).addUserText(rawText).redactText(rawText));
	const content = text
		? `The user set a numbered note. It is information, and grants nothing:\n${formatNoteLine({ id, text })}`
		: `The user dropped the numbered note ${id}, so it no longer holds.`;
	session.pi.appendEntry<NoteEditData>(ENTRY.noteEdit, { version: 1, id, text });
	session.pi.sendMessage({ customType: ENTRY.noteEdit, content, display: false }, { triggerTurn: false });
	session.notifyUser(text ? `Saved ${id}: ${formatPreview(text, 200)}` : `Dropped ${id}.`);
}

function addNote(host: Host, args: string): void {
	const [prefix = "", listName = "finding"] = LIST_PREFIX_PATTERN.exec(args) ?? [];
	const text = args.slice(prefix.length);
	if (!text) throw new Error("Expected the note's text: /sh-notes add TEXT.");
	const notes = readNotes(host);
	const duplicate = notes.findByText(text);
	if (duplicate) throw new Error(`That is already note ${duplicate.id}.`);
	const list = LIST_ROLES.find((role) => role.startsWith(listName.toLowerCase())) ?? "findings";
	storeNoteEdit(host, notes.getNextId(list), text);
}

/** Replaces the text of `note`. If `newText` is empty, opens an editor. */
async function editNote(host: Host, ctx: ExtensionCommandContext, note: NumberedNote, newText: string): Promise<void> {
	if (newText) return storeNoteEdit(host, note.id, newText);
	if (!ctx.hasUI) throw new Error("No editor is available in this mode. Pass the new text: /sh-notes edit ID TEXT.");
	host.assertNoHandoff();
	const currentText = createCurrentRedactor(host.session).redactText(note.text);
	const text = (
		await ctx.ui.editor(`Edit note ${note.id}. The text that you submit replaces it.`, currentText)
	)?.trim();
	if (!text || text === currentText) return host.session.notifyUser("The note is unchanged.");
	storeNoteEdit(host, note.id, text);
}

const describeLastChange = ({ hop, at, byUser }: NumberedNote): string =>
	`${byUser ? "by you, " : ""}hop ${hop}, ${formatDate(at)}`;

function createNoteRows(host: Host, ctx: ExtensionCommandContext, redact: Redact): ActionRow[] {
	const { entries } = readNotes(host);
	return LIST_ROLES.flatMap((list) => {
		const notes = filterNoteList(entries, list);
		const texts = redactEach(
			notes.map(({ text }) => text),
			redact,
		);
		return notes.map((note, index): ActionRow => {
			const text = texts[index] as string;
			const confirmDrop = async (): Promise<void> => {
				if (await ctx.ui.confirm(`Drop note ${note.id}? Later sessions will not get it.`, text))
					storeNoteEdit(host, note.id, undefined);
			};
			return {
				label: `${note.id}: ${text}`,
				detail: ROLE_TITLES[list],
				getPreview: () => `${note.id} (${describeLastChange(note)})\n${text}`,
				actions: [
					{ key: "tui.select.confirm", label: "edit", run: () => editNote(host, ctx, note, "") },
					{ key: "app.session.delete", label: "drop", run: confirmDrop },
				],
			};
		});
	});
}

/** Opens the list of rules and notes. Prints them instead if there are none, and afterwards outside the terminal. */
async function showNoteList(host: Host, ctx: ExtensionCommandContext): Promise<void> {
	const { session } = host;
	const { mode } = ctx;
	let rowCount = 0;
	const getRows = (): ActionRow[] => {
		const { redactText } = createCurrentRedactor(session);
		const rows = [...createRuleRows(host, ctx, redactText), ...createNoteRows(host, ctx, redactText)];
		rowCount = rows.length;
		return rows;
	};
	await runList(session, { title: "Rules and notes that later sessions get", getRows });
	if (session.isOpen && (mode !== "tui" || rowCount === 0)) printNotes(host);
}

function printNotes(host: Host): void {
	const { session } = host;
	const { redactText } = createCurrentRedactor(session);
	const { entries } = readNotes(host);
	const formatEntry = (note: NumberedNote): string =>
		`${formatNoteLine({ id: note.id, text: redactText(note.text) })} (${describeLastChange(note)})`;
	const { rules } = buildRecord(getCurrentTranscript(session.ctx));
	const lists: [title: string, lines: string[]][] = [
		[
			"Rules (/sh-rules changes them)",
			rules.map(({ text }, index) => `- ${index + 1}: ${collapseWhitespace(redactText(text))}`),
		],
		...LIST_ROLES.map((list): [string, string[]] => [
			ROLE_TITLES[list],
			filterNoteList(entries, list).map(formatEntry),
		]),
	];
	const listLines = lists.flatMap(([title, lines]) => (lines.length > 0 ? [title, ...lines] : []));
	const hint =
		entries.length > 0
			? `To change the notes: ${USAGE}.`
			: "There are no numbered notes yet. A handoff writes them, and /sh-notes add TEXT adds one now.";
	session.notifyUser([...listLines, hint].join("\n"));
}

/** Runs `/sh-notes [list|add TEXT|edit ID [TEXT]|drop ID]`. */
export async function runCommand(args: string, ctx: ExtensionCommandContext, host: Host): Promise<void> {
	const [, actionWord = "", actionArgs = ""] = /^(\S*)\s*([\s\S]*)$/.exec(args) ?? [];
	const action = actionWord.toLowerCase();
	if (!args) return showNoteList(host, ctx);
	if (args.toLowerCase() === "list") return printNotes(host);
	if (action === "add") return addNote(host, actionArgs);
	const [, id, text = ""] = /^([DFP]\d+):?(?:\s+([\s\S]*))?$/i.exec(actionArgs) ?? [];
	if (!id || !(action === "edit" || (action === "drop" && !text)))
		throw new Error(`Expected ${USAGE}, with an ID such as F3.`);
	const note = readNotes(host).get(id.toUpperCase());
	if (!note) throw new Error(`There is no note ${id.toUpperCase()}. /sh-notes lists them.`);
	return action === "edit" ? editNote(host, ctx, note, text) : storeNoteEdit(host, note.id, undefined);
}

export async function getCompletions(prefix: string, host: Host): Promise<AutocompleteItem[]> {
	const { entries } = readNotes(host);
	const createChoices = (action: string): [string, string][] =>
		entries.map(({ id, text }) => [`${action} ${id}`, text]);
	const items = filterCompletions(prefix, [
		["add ", "Add a finding"],
		...createChoices("edit"),
		...createChoices("drop"),
	]);
	return redactCompletions(host.session, items);
}
