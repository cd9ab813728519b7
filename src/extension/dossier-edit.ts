// Applies the user's edit of a dossier to its record, and stores what was deleted for the whole chain.

import { applyDossierEdit, ensureRulesSection } from "../dossier/apply-edit.ts";
import { updateOmissions } from "../dossier/omissions.ts";
import { ParsedDossier } from "../dossier/parse.ts";
import { type DossierSummary, summarizeDossier } from "../dossier/summary.ts";
import type { StoredDossier } from "../queue/journal.ts";
import { storeChainDeletion } from "../redaction/deletion.ts";
import { Redactor } from "../redaction/redactor.ts";
import { ENTRY } from "../transcript/pi/entries.ts";
import type { StoredRecord } from "../transcript/record-format.ts";
import type { Session } from "./session.ts";
import { getCurrentTranscript } from "./transcript.ts";

/** Returns the text with which the editor opens. */
export function prepareForEditor({ text, carried: record }: StoredDossier): string {
	return ensureRulesSection(text, record.roles);
}

/** Returns the record of the edited dossier, and what its card shows. */
export function storeDossierEdit(
	{ pi, ctx, dataDirectory }: Session,
	dossier: Pick<StoredDossier, "carried" | "decoratedTexts" | "omissions">,
	originalText: string,
	editedText: string,
): { record: StoredRecord; summary: DossierSummary & Pick<StoredDossier, "omissions"> } {
	const redactor = new Redactor().addProject(ctx.cwd);
	const { record, deletion } = applyDossierEdit(dossier, originalText, editedText, Date.now(), redactor);
	if (deletion) {
		// This session and its forks may be continued or searched later, so they must know the deletion too.
		pi.appendEntry(ENTRY.deletion, { version: 1, ...deletion });
		storeChainDeletion(dataDirectory, getCurrentTranscript(ctx), deletion);
	}
	const editedDossier = new ParsedDossier(redactor.redactDocument(editedText), record.roles);
	const omissions = dossier.omissions && updateOmissions(dossier.omissions, editedText, redactor.redactText);
	return { record, summary: { ...summarizeDossier(editedDossier, record), omissions } };
}
