// Groups the form sets for the masking benchmark and the tests.
import { forms as first } from "./forms-1.ts";
import { forms as second } from "./forms-2.ts";
import { forms as third } from "./forms-3.ts";
import { forms as fourth } from "./forms-4.ts";
import { forms as fifth } from "./forms-5.ts";
import { forms as sixth } from "./forms-6.ts";
import type { FormSet } from "./score.ts";

export { forms as LAST_SET } from "./forms-7.ts";

const sets = [first, second, third, fourth, fifth, sixth];

/** The first six sets, on which the masker was tuned. */
export const TUNED_FORMS: FormSet = {
	secrets: sets.flatMap(({ secrets }) => secrets),
	harmless: sets.flatMap(({ harmless }) => harmless),
};
