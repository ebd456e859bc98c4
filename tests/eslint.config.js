import js from '@eslint/js';
import globals from 'globals';

export default [
  js.configs.recommended,
  {
    // Node 18 is the oldest release that runs the tests.
    languageOptions: { ecmaVersion: 2022, globals: globals.nodeBuiltin },
    linterOptions: { reportUnusedDisableDirectives: 'error' },
    rules: {
      eqeqeq: 'error',
      'no-var': 'error',
      'prefer-const': 'error',
    },
  },
];
