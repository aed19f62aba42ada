// All of these are public. No service key belongs in a page.
export const BURSAR_URL = 'https://bursar.example.com';
export const BURSAR_TENANT = 'acme';
export const SUPABASE_URL = 'https://your-project.supabase.co';
export const SUPABASE_PUBLISHABLE_KEY = 'your-publishable-key';
