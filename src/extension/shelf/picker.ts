// The terminal's /takeover picker: the waiting handoffs with a preview and a delete key, then other agents' sessions.

import { readFileSync } from "node:fs";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { ParsedDossier } from "../../dossier/parse.ts";
import { summarizeDossier } from "../../dossier/summary.ts";
import type { ShelfContext } from "../../shelf/context.ts";
import { describeCommit, formatAgeAndSender, formatFields, formatFileList, previewThread } from "../../shelf/format.ts";
import { getUncommittedPaths, type Handoff } from "../../shelf/handoff.ts";
import { listWaitingHandoffs } from "../../shelf/query.ts";
import { createHandoffRedactor, removeLaterDeletions } from "../../shelf/redaction.ts";
import { readHandoffDocument } from "../../shelf/store.ts";
import { describeReadError } from "../../utils/errors.ts";
import { importModule } from "../../utils/lazy-import.ts";
import { summarizeMarkdown } from "../../utils/markdown.ts";
import { formatPreview } from "../../utils/text.ts";
import type { Session } from "../session.ts";
import { type ActionRow, type ListAction, runList, runPager } from "../ui/list.ts";
import { notifyListingProblems, runWithShelfContext, type SessionChoice } from "./dialogs.ts";

/** `refused` means that the user closed the picker, and `none` that there was nothing to choose from. */
export type PickerResult =
	| { readonly outcome: "handoff"; readonly id: string }
	| { readonly outcome: "session"; readonly file: string }
	| { readonly outcome: "none" | "refused" };

/** Returns the state and the next step in a local handoff's dossier. */
function summarizeLocalHandoff({ localStore, dataDirectory }: ShelfContext, { id }: Handoff): string[] {
	const record = localStore.readRecordIfIntact(id);
	const document = readFileSync(localStore.getDocumentPath(id), "utf8");
	const dossier = new ParsedDossier(record ? removeLaterDeletions(dataDirectory, document, record) : document);
	const { task, next } = summarizeDossier(dossier, record);
	const summarizeSection = (title: string): string => summarizeMarkdown(dossier.getNote(title));
	const fields = formatFields([
		["Task", task || summarizeSection("Start & intent")],
		["State", summarizeSection("Current state")],
		["Left to do", next ? undefined : summarizeSection("What's left")],
	]);
	return [fields, next];
}

/** A team handoff's dossier is not summarized, because reading it may wait for the remote. */
function formatHandoffPreview(shelfContext: ShelfContext, handoff: Handoff): string {
	const metadata = formatFields([
		["Note", handoff.note],
		["Thread", previewThread(handoff)],
		["Commit", describeCommit(handoff)],
		["Uncommitted", formatFileList(getUncommittedPaths(handoff))],
		["Withheld", formatFileList(handoff.withheld ?? [])],
	]);
	try {
		const summary = handoff.to ? [] : summarizeLocalHandoff(shelfContext, handoff);
		const lines = [`${handoff.id}: ${handoff.title}`, ...summary, metadata].filter(Boolean);
		return createHandoffRedactor(shelfContext, handoff, "local").redactText(lines.join("\n"));
	} catch (error) {
		return `Handoff ${handoff.id} cannot be previewed: ${describeReadError(error, "its dossier was deleted")}`;
	}
}

async function readRedactedDossier(shelfContext: ShelfContext, handoff: Handoff): Promise<string> {
	const teamStore = handoff.to ? await shelfContext.getTeamStore() : undefined;
	const document = await readHandoffDocument(teamStore ?? shelfContext.localStore, handoff);
	return createHandoffRedactor(shelfContext, handoff, "local").redactText(document);
}

/** Lets the user choose one of the waiting handoffs or of `sessionChoices`, and delete local handoffs meanwhile. */
export function pickHandoffOrSession(
	session: Session,
	ctx: ExtensionContext,
	sessionChoices: readonly SessionChoice[],
): Promise<PickerResult> {
	return runWithShelfContext(session, ctx, async (shelfContext, runDialog) => {
		const { handoffs, problems } = await listWaitingHandoffs(shelfContext);
		notifyListingProblems(session, problems);
		const remainingHandoffs = new Set(handoffs);
		const createTakeAction = (result: PickerResult): ListAction<PickerResult> => ({
			key: "tui.select.confirm",
			label: "take over",
			run: async () => result,
		});
		const confirmDelete = async (handoff: Handoff): Promise<undefined> => {
			const details = `${formatPreview(handoff.title, 200)}\nIts dossier is deleted permanently. Its sessions are kept.`;
			if (!(await ctx.ui.confirm(`Delete handoff ${handoff.id}?`, details))) return;
			const { deleteHandoff } = await importModule(() => import("../../shelf/actions/delete.ts"));
			session.notifyUser((await deleteHandoff(shelfContext, handoff.id)).report);
			remainingHandoffs.delete(handoff);
		};
		const createHandoffRow = (handoff: Handoff): ActionRow<PickerResult | undefined> => {
			const takeAction = createTakeAction({ outcome: "handoff", id: handoff.id });
			const showDossier = async (): Promise<PickerResult | undefined> => {
				const text = await readRedactedDossier(shelfContext, handoff);
				return runPager(ctx, { title: handoff.title, text, offset: 0, actions: [takeAction] });
			};
			const deleteAction = { key: "app.session.delete", label: "delete", run: () => confirmDelete(handoff) } as const;
			return {
				label: handoff.title,
				detail: `(${formatAgeAndSender(handoff)}, ${handoff.id.split("-")[1]})`,
				getPreview: () => formatHandoffPreview(shelfContext, handoff),
				actions: [
					takeAction,
					{ key: "tui.input.tab", label: "read the dossier", run: showDossier },
					...(handoff.to ? [] : [deleteAction]),
				],
			};
		};
		const sessionRows = sessionChoices.map(({ label, file }) => ({
			label,
			detail: "",
			getPreview: () => `${label}\nSession file: ${file}`,
			actions: [createTakeAction({ outcome: "session", file })],
		}));
		const getRows = (): ActionRow<PickerResult | undefined>[] => [
			...Array.from(remainingHandoffs, createHandoffRow),
			...sessionRows,
		];
		const result = await runDialog(() => runList(session, { title: "Take over which handoff?", getRows }));
		return result ?? { outcome: handoffs.length + sessionRows.length > 0 ? "refused" : "none" };
	});
}
