// Builds and discards a small dossier, so that the regular expressions and functions of a handoff are already compiled
// when the user types /sh.

import { devNull } from "node:os";
import { setImmediate as nextTick } from "node:timers/promises";
import { createDossierDraft } from "../../dossier/build.ts";
import { compileTemplate } from "../../templates/compiler.ts";
import { chooseTemplate, readTemplate } from "../../templates/loader.ts";
import type { Session, SessionSettings } from "../session.ts";
import { getCurrentTranscript } from "../transcript.ts";

const SAMPLE_TURN_COUNT = 400;

/** Yields to Pi between its steps, and stops as soon as the session is closed or the agent starts. Stores nothing. */
export async function warmUpDossierCode(session: Session, settings: SessionSettings): Promise<void> {
	const isIdleAfterYield = (): Promise<boolean> => nextTick().then(() => session.isOpen && session.ctx.isIdle());
	if (!(await isIdleAfterYield())) return;
	const templateFile = chooseTemplate(undefined, settings.current, session.dataDirectory, session.ctx.cwd);
	const template = compileTemplate(readTemplate(templateFile), templateFile.path);
	const transcript = getCurrentTranscript(session.ctx);
	if (!(await isIdleAfterYield())) return;
	// With the null device as its directory, the draft does not run git in the project or include its files.
	const sample = { ...transcript, cwd: devNull, turns: transcript.turns.slice(-SAMPLE_TURN_COUNT) };
	const draft = await createDossierDraft(sample, { template, dataDirectory: session.dataDirectory });
	if (await isIdleAfterYield()) draft.finish();
}
