// Builds the dossier that a Claude Code session receives after `/compact handoff:GOAL`.

import { type RedactedText, Redactor } from "../redaction/redactor.ts";
import { createShelfContext } from "../shelf/context.ts";
import { writePrivateFile } from "../utils/atomic-write.ts";
import { getErrorMessage } from "../utils/errors.ts";
import { takeHead, takeTail } from "../utils/text.ts";
import { draftDossierFromSource, loadProjectTemplate } from "./build-dossier.ts";
import { openSessionSource } from "./import-session.ts";

/** In characters. Claude Code gives the model only a preview of hook output longer than 10,000 characters. */
const MAX_HOOK_OUTPUT_LENGTH = 9900;
/** At four bytes per token, this leaves about 900 characters for the text that this module adds. */
const MAX_DOSSIER_TOKENS = 2250;
const WAIT_INSTRUCTION =
	'The user compacted this session for a handoff. Do not start on it yet: wait until they say "proceed", or give ' +
	"another instruction. Where the summary and the user's words below differ, their words hold.";

interface CompactionRequest {
	readonly dataDirectory: string;
	readonly cwd: string;
	readonly transcriptPath: string;
	readonly goal: string;
}

async function buildCompactionDossier({
	dataDirectory,
	cwd,
	transcriptPath,
	goal,
}: CompactionRequest): Promise<RedactedText> {
	const shelfContext = await createShelfContext(dataDirectory, cwd, "cli");
	const template = await loadProjectTemplate(shelfContext);
	const source = await openSessionSource(transcriptPath, shelfContext, { isTrusted: true });
	const draft = await draftDossierFromSource(source, {
		template: { ...template, budget: Math.min(template.budget, MAX_DOSSIER_TOKENS) },
		goal: goal ? { text: goal, by: "user" } : undefined,
		inPlace: true,
		dataDirectory,
		audience: {
			receivesPermissions: false,
			lookupHint: `All that went before is in ${transcriptPath}, and an id ends with its line there.`,
		},
	});
	return draft.finish().text;
}

/**
 * Limits `text` to `MAX_HOOK_OUTPUT_LENGTH`, which it can exceed because the goal and the rules are never truncated to
 * the token budget. Longer text is written to `fullTextPath`, and its middle is replaced by that path.
 */
function truncateToHookLimit(text: string, fullTextPath: string): string {
	if (text.length <= MAX_HOOK_OUTPUT_LENGTH) return text;
	writePrivateFile(fullTextPath, text);
	const marker = `\n\n[Cut here. Before you proceed, read the whole handoff in ${fullTextPath}]\n\n`;
	const suffix = takeTail(text, MAX_HOOK_OUTPUT_LENGTH / 5);
	return takeHead(text, MAX_HOOK_OUTPUT_LENGTH - marker.length - suffix.length) + marker + suffix;
}

/**
 * Writes the text for the compacted session to `outputPath`. If the dossier cannot be built, writes the error and the
 * goal instead.
 */
export async function writeCompactionDossier(outputPath: string, request: CompactionRequest): Promise<void> {
	const dossier = await buildCompactionDossier(request).catch((error) =>
		new Redactor()
			.addProject(request.cwd)
			.redactText(
				`Tell the user that no record could be made: ${getErrorMessage(error)}\n\nTheir goal: ${request.goal}`,
			),
	);
	writePrivateFile(
		outputPath,
		truncateToHookLimit(`${WAIT_INSTRUCTION}\n\n${dossier}`, outputPath.replace(/\.md$/, ".whole.md")),
	);
}
